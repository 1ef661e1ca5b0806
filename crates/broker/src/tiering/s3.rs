//! An S3 client from the `AWS_` variables, and error messages that give none of its credentials away.

use std::error::Error;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig};
use reqwest::Url;

/// Set to `false`, it lets a broker without other credentials ask the machine's instance metadata service.
const METADATA_DISABLED: &str = "AWS_EC2_METADATA_DISABLED";
const MAX_MESSAGE_CHARS: usize = 400;

/// Rides out a dropped connection or a moment of throttling. Longer trouble is for the callers' own backoff.
const RETRIES: RetryConfig = RetryConfig {
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(50),
        max_backoff: Duration::from_millis(500),
        base: 3.0,
    },
    max_retries: 3,
    retry_timeout: Duration::from_secs(5),
};

#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// A server's answer may repeat the request with its key id and token, so only the answer's code is kept.
    pub fn describe(&self, error: &object_store::Error) -> String {
        let mut text = error.to_string();
        let root = std::iter::successors(error.source(), |&error| error.source()).last().map(ToString::to_string);
        if let Some(root) = root.filter(|root| !text.contains(root)) {
            text = format!("{text}: {root}");
        }
        if let Some((before, body)) = text.split_once('<') {
            let code = body.split_once("Code>").and_then(|(_, rest)| rest.split('<').next());
            text = format!("{before}{}", code.unwrap_or_default());
        }
        let text = shortened(&text).unwrap_or(text);
        let text = self.0.iter().fold(text, |text, secret| text.replace(secret, "(hidden)"));
        text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_MESSAGE_CHARS).collect()
    }
}

/// A failed request as its method, its server and the cause, which the whole path, twice over, would crowd out.
fn shortened(text: &str) -> Option<String> {
    let (request, cause) = text.split_once("Error performing ")?.1.split_once(" - ")?;
    let (method, url) = request.split_once(" http").map(|(method, rest)| (method, format!("http{rest}")))?;
    let server = Url::parse(url.split(' ').next()?).ok()?.origin().ascii_serialization();
    Some(format!("{} to {server}: {cause}", method.rsplit(' ').next()?))
}

/// Makes no request. An error names the variable at fault, and never its value.
pub fn connect(bucket: &str, variables: impl Iterator<Item = (String, String)>) -> Result<(AmazonS3, Secrets), String> {
    let (mut builder, mut secrets, mut may_ask_instance) = (AmazonS3Builder::new(), Secrets::default(), false);
    for (name, value) in variables.filter(|(name, value)| name.starts_with("AWS_") && !value.trim().is_empty()) {
        let value = value.trim();
        may_ask_instance |= name == METADATA_DISABLED && value.eq_ignore_ascii_case("false");
        let Ok(key) = name.to_ascii_lowercase().parse() else { continue };
        check(key, value).map_err(|fault| format!("{name} {fault}"))?;
        if name.contains("KEY") || matches!(key, Key::Token | Key::Client(ClientConfigKey::ProxyUrl)) {
            secrets.0.push(value.to_owned());
        }
        builder = builder.with_config(key, value);
    }

    let has = |key| builder.get_config_value(&key).is_some();
    let has_keys = has(Key::AccessKeyId) || has(Key::SecretAccessKey);
    let has_role = (has(Key::WebIdentityTokenFile) && has(Key::RoleArn))
        || has(Key::ContainerCredentialsRelativeUri)
        || (has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile));
    if !(has_keys || has_role || may_ask_instance) {
        return Err(format!(
            "the broker's environment has no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
             {METADATA_DISABLED}=false to use the machine's role"
        ));
    }
    let endpoint = builder.get_config_value(&Key::S3Endpoint).or_else(|| builder.get_config_value(&Key::Endpoint));
    if endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")) {
        builder = builder.with_allow_http(true);
        // Loading the system's certificates fails on a machine that has none. A role may need them to be assumed.
        builder = builder.with_config(Key::Client(ClientConfigKey::NoSystemCertificates), has_keys.to_string());
    }

    // It fails only if a provider is there already.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but the other provider is a second C library"
    )]
    rustls::crypto::ring::default_provider().install_default().ok();
    match builder.with_bucket_name(bucket).with_retry(RETRIES).build() {
        Ok(client) => Ok((client, secrets)),
        Err(error) => Err(secrets.describe(&error)),
    }
}

/// The client puts these into URLs and headers, and takes it for granted that they fit.
fn check(key: Key, value: &str) -> Result<(), &'static str> {
    let is_plain = value.chars().all(|c| c.is_ascii_graphic());
    let (fits, fault) = match key {
        Key::Endpoint | Key::S3Endpoint => {
            let has_scheme = value.starts_with("http://") || value.starts_with("https://");
            let is_bare = !value.contains(['@', '?', '#', '<', '>', '"', '`', '{', '}', '\\', '^', '|']);
            let fits = is_plain && has_scheme && is_bare && Url::parse(value).is_ok();
            (fits, "must be http://HOST[:PORT] or https://HOST[:PORT], with no credentials in it")
        }
        Key::Region | Key::DefaultRegion => {
            (value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)), "is not the name of a region")
        }
        Key::AccessKeyId | Key::Token => (is_plain, "has a space, or a character that is not printable ASCII"),
        _ => return Ok(()),
    };
    if fits { Ok(()) } else { Err(fault) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE\r\n"), ("AWS_SECRET_ACCESS_KEY", "hush-hush")];

    fn secrets_of(endpoint: &str, more: &[(&str, &str)]) -> Result<Secrets, String> {
        let variables = more.iter().copied().chain([("AWS_ENDPOINT_URL", endpoint)]);
        connect("bucket", variables.map(|(name, value)| (name.to_owned(), value.to_owned()))).map(|made| made.1)
    }

    #[test]
    fn missing_credentials_and_bad_endpoints_are_refused_without_repeating_them() {
        let blank = [("AWS_ACCESS_KEY_ID", " "), ("AWS_SECRET_ACCESS_KEY", ""), (METADATA_DISABLED, "true")];
        assert!(secrets_of("http://127.0.0.1:1", &blank).err().unwrap().contains("has no credentials"));
        for endpoint in ["127.0.0.1:1", "http://me:hush@127.0.0.1:1", "http://127.0.0.1:99999", "http://127.0.0.1/a b"]
        {
            let error = secrets_of(endpoint, &KEYS).err().unwrap();
            assert!(error.starts_with("AWS_ENDPOINT_URL must be") && !error.contains("127"), "{error}");
        }
    }

    #[test]
    fn an_answer_that_repeats_the_credentials_is_cut_to_its_code() {
        let secrets = secrets_of("http://127.0.0.1:1", &KEYS).unwrap();
        let describe =
            |text: &str| secrets.describe(&object_store::Error::Generic { store: "S3", source: text.into() });
        let answer = "403: <?xml?><Error><Code>SignatureDoesNotMatch</Code><Token>of-a-role</Token></Error>";
        assert_eq!(describe(answer), "Generic S3 error: 403: SignatureDoesNotMatch");
        let refused = "Error performing GET http://127.0.0.1:1/bucket/a/b in 2ms, after 3 retries - Connection refused";
        assert_eq!(describe(refused), "GET to http://127.0.0.1:1: Connection refused");
        assert_eq!(describe("AKIDEXAMPLE\nhush-hush"), "Generic S3 error: (hidden) (hidden)");
    }
}
