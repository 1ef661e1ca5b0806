//! Where the node's console is, and under which names it answers.

use anyhow::{Context, Result, ensure};
use skidway_console::{Console, Hosts};
use skidway_listener::Kind;
use skidway_model::settings::ConsoleSettings;

use super::config::Config;
use super::listeners::{Listeners, host_of};
use crate::commands::audit;

/// The addresses that the settings name. It fails if one is malformed.
pub fn named_hosts(settings: &ConsoleSettings) -> Result<Vec<&str>> {
    let mut hosts: Vec<_> = settings.hosts.iter().flat_map(|list| list.split(',')).map(str::trim).collect();
    hosts.retain(|host| !host.is_empty());
    for host in &hosts {
        ensure!(
            Hosts::name_in(host).is_some(),
            "console.hosts: {host:?} is no host name; write one like kv1.example.com"
        );
    }
    if let Some(url) = &settings.url {
        // The text is not quoted back, as a mistaken URL may hold a password.
        let advice = "console.url must be like https://kv1.example.com:7402, with a path at most and no credentials";
        hosts.push(host_in(url).context(advice)?);
    }
    Ok(hosts)
}

fn host_in(url: &str) -> Option<&str> {
    let rest = url.strip_prefix("http://").or(url.strip_prefix("https://"))?;
    let is_plain = url.len() <= 512 && rest.chars().all(|c| c.is_ascii_graphic() && !"?#".contains(c));
    rest.split('/').next().filter(|host| is_plain && Hosts::name_in(host).is_some())
}

/// It also settles a broker's `console.url`, which the broker then registers.
pub fn open(config: &mut Config, listeners: &Listeners) -> Result<Console> {
    let Listeners { client, cluster, http, kafka } = listeners;
    if let Some(client) = client {
        let bound = http.local_addr()?;
        let host = host_of(if bound.ip().is_unspecified() { &client.advertised } else { &config.http_listen });
        let scheme = if config.tls.acceptor(Kind::Http).is_some() { "https" } else { "http" };
        config.settings.console.url.get_or_insert(format!("{scheme}://{host}:{}", bound.port()));
    }
    let settings = &config.settings.console;
    let advertised = client.iter().chain([cluster]).chain(kafka.values()).map(|listener| listener.advertised.as_str());
    Ok(Console::new(skidway_console::Config {
        is_broker: config.roles.broker,
        hosts: Hosts::new(advertised.chain([config.http_listen.as_str()]).chain(named_hosts(settings)?)),
        records_without_login: settings.records_without_login,
        audit_words: audit::words,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(url: &str, hosts: &str) -> ConsoleSettings {
        ConsoleSettings { records_without_login: false, url: Some(url.to_owned()), hosts: Some(hosts.to_owned()) }
    }

    #[test]
    fn the_url_and_the_hosts_are_checked() {
        let good = settings("https://proxy.example/kv1/", " a.example,, b:7402 ");
        assert_eq!(named_hosts(&good).unwrap(), ["a.example", "b:7402", "proxy.example"]);
        for url in ["kv1:7402", "javascript:alert(1)", "http://", "http://me:secret@kv1", "http://kv1/#x", "http://a b"]
        {
            let error = named_hosts(&settings(url, "")).unwrap_err().to_string();
            assert!(error.starts_with("console.url") && !error.contains("secret"), "{error}");
        }
        for hosts in ["*", "http://kv1", "a b"] {
            assert!(named_hosts(&settings("http://kv1", hosts)).unwrap_err().to_string().starts_with("console.hosts"));
        }
    }
}
