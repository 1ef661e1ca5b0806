//! Keeps other web sites from reading the console through its user's browser.
//!
//! A site may ask under its own origin. The browser then says so, and is refused; and as no reply allows CORS or
//! embedding, a browser that does not say so still keeps the answer from the site. Or a site may point its own name at
//! this node (DNS rebinding), and so become the same origin. The `Host` header gives that away.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// The header that the scripts send.
const MARK: &str = "x-skidway-console";

const UNKNOWN_HOST: &str = "the console does not answer under this name, since it could be another site's; use the \
                            node's IP address, or add the name to the node's setting console.hosts\n";
const OTHER_SITE: &str = "the console does not answer requests that another web site makes\n";

/// The names under which the console answers. No site can make an IP address or `localhost` its own, so those are
/// always among them.
#[derive(Clone, Debug)]
pub struct Hosts(Arc<BTreeSet<String>>);

impl Hosts {
    /// Each is `HOST` or `HOST:PORT`. Ports play no part, as a mapping may lie in between.
    pub fn new<'a>(addresses: impl IntoIterator<Item = &'a str>) -> Self {
        Self(Arc::new(addresses.into_iter().chain(["localhost"]).filter_map(Self::name_in).collect()))
    }

    /// The host of `HOST` or `HOST:PORT`, in the form in which hosts are compared.
    pub fn name_in(address: &str) -> Option<String> {
        let is_plain = address.chars().all(|c| c.is_ascii_alphanumeric() || "._-:[]".contains(c));
        let authority = address.parse::<Authority>().ok().filter(|_| is_plain)?;
        Some(authority.host().trim_end_matches('.').to_ascii_lowercase()).filter(|name| !name.is_empty())
    }

    fn include(&self, address: &str) -> bool {
        let is_ip = |name: &str| name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        Self::name_in(address).is_some_and(|name| is_ip(&name) || self.0.contains(&name))
    }
}

pub async fn protect(State(hosts): State<Hosts>, request: Request, next: Next) -> Response {
    let verdict = check(&hosts, request.uri().path(), request.headers());
    let mut response = match verdict {
        Ok(()) => next.run(request).await,
        Err(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn check(hosts: &Hosts, path: &str, headers: &HeaderMap) -> Result<(), &'static str> {
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    // Every browser sends one.
    let host = header("host");
    if host.is_some_and(|host| !hosts.include(host)) {
        return Err(UNKNOWN_HOST);
    }
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, authority)| Some(authority) == host);
    let is_allowed = match header("sec-fetch-site") {
        Some("same-origin" | "none") => true,
        // A link may lead to the page, which holds no data. Another broker's console has such links.
        Some(_) => header("sec-fetch-dest") == Some("document") && crate::PAGE.starts_with(path),
        // Browsers leave that header out over plain HTTP to other machines, and an image's request names no origin. But
        // only the console's own scripts can make a browser add a header.
        None => {
            let is_browser = header("user-agent").is_some_and(|agent| agent.starts_with("Mozilla/"));
            let lacks_mark = is_browser && path.starts_with("/console/api/") && header(MARK).is_none();
            header("origin").is_none_or(is_own) && !lacks_mark
        }
    };
    if is_allowed { Ok(()) } else { Err(OTHER_SITE) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const API: &str = "/console/api/records";

    fn verdict(path: &str, headers: &[(&'static str, &str)]) -> Result<(), &'static str> {
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            map.insert(*name, HeaderValue::from_bytes(value.as_bytes()).unwrap());
        }
        check(&Hosts::new(["Broker-1.example:7400", "console.example"]), path, &map)
    }

    #[test]
    fn it_answers_under_addresses_and_its_own_names_only() {
        for host in
            ["127.0.0.1:7402", "10.1.2.3", "[::1]:7402", "LOCALHOST:1", "broker-1.example.:9", "console.example"]
        {
            assert_eq!(verdict(API, &[("host", host)]), Ok(()), "{host}");
        }
        let others = ["other.example", "127.0.0.1.other.example", "localhost.other.example:7402", "x.console.example"];
        for host in others.into_iter().chain(["other.example@localhost", "localhost/x", "", ":1", "é"]) {
            assert_eq!(verdict(crate::PAGE, &[("host", host), ("sec-fetch-site", "same-origin")]), Err(UNKNOWN_HOST));
        }
    }

    #[test]
    fn another_site_may_link_to_the_page_and_do_nothing_else() {
        for site in ["cross-site", "same-site", "novel"] {
            let asking = |path, what| verdict(path, &[("sec-fetch-site", site), ("sec-fetch-dest", what)]);
            assert_eq!([asking("/", "document"), asking(crate::PAGE, "document")], [Ok(()); 2]);
            for (path, what) in [(API, "document"), (API, "empty"), (API, "script"), (crate::PAGE, "iframe")] {
                assert_eq!(asking(path, what), Err(OTHER_SITE), "{path} as {what}");
            }
        }
    }

    #[test]
    fn a_browser_that_names_no_site_gets_data_only_for_the_scripts() {
        let browser = ("user-agent", "Mozilla/5.0");
        assert_eq!(verdict(API, &[browser]), Err(OTHER_SITE));
        assert_eq!([verdict(API, &[browser, (MARK, "1")]), verdict(crate::PAGE, &[browser])], [Ok(()); 2]);
    }

    #[test]
    fn without_fetch_metadata_the_origin_decides() {
        let from = |origin| verdict(API, &[("host", "10.1.2.3:7402"), ("origin", origin)]);
        assert_eq!(from("http://10.1.2.3:7402"), Ok(()));
        for origin in ["http://10.1.2.3:8080", "https://other.example", "null", ""] {
            assert_eq!(from(origin), Err(OTHER_SITE), "{origin}");
        }
    }
}
