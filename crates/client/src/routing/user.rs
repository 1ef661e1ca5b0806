//! The headers that say who is calling: a login, or else a name for the audit log.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::{Request, Status};

use crate::{Error, ErrorCode, Result};

const NAME_HEADER: &str = "skidway-user";
const LOGIN_HEADER: &str = "authorization";
const MAX_NAME_BYTES: usize = 256;

/// Far above what any user has, and below what a broker takes of headers: it would drop the connection.
const MAX_LOGIN_BYTES: usize = 4096;

/// Adds its headers to a call.
#[derive(Clone, Debug, Default)]
pub(crate) struct User {
    name: Option<AsciiMetadataValue>,
    /// Marked as sensitive, which keeps it out of `Debug` and out of the connection's table of headers.
    login: Option<AsciiMetadataValue>,
    /// What is wrong with the login, to be reported on connecting.
    fault: Option<&'static str>,
    pub allows_plaintext_password: bool,
}

impl User {
    /// gRPC allows only printable ASCII in a header, so every other byte is percent-encoded, and so is `%`.
    pub fn set_name(&mut self, name: &str) {
        let name = name.trim();
        let encode = |byte: u8| match byte {
            b' '..=b'~' if byte != b'%' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let encoded: String = name[..name.floor_char_boundary(MAX_NAME_BYTES)].bytes().map(encode).collect();
        self.name = encoded.parse().ok().filter(|_| !name.is_empty());
    }

    pub fn set_login(&mut self, user: &str, password: &str) {
        self.login = format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).parse().ok();
        self.login.iter_mut().for_each(|login| login.set_sensitive(true));
        self.fault = if user.is_empty() || user.contains(':') {
            Some("the user's name is empty, or has a colon in it")
        } else if password.is_empty() {
            Some("the password is empty")
        } else {
            (user.len() + password.len() > MAX_LOGIN_BYTES).then_some("the password is longer than any user's")
        };
    }

    pub fn check(&self) -> Result<()> {
        self.fault.map_or(Ok(()), |fault| Err(Error::new(ErrorCode::InvalidRequest, format!("cannot log in: {fault}"))))
    }

    /// Whether the headers may go to this host without TLS.
    pub fn may_send_in_plaintext(&self, host: IpAddr) -> bool {
        self.login.is_none() || self.allows_plaintext_password || host.to_canonical().is_loopback()
    }
}

impl Interceptor for User {
    fn call(&mut self, mut request: Request<()>) -> std::result::Result<Request<()>, Status> {
        for (header, value) in [(NAME_HEADER, &self.name), (LOGIN_HEADER, &self.login)] {
            if let Some(value) = value {
                request.metadata_mut().insert(header, value.clone());
            }
        }
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(mut user: User, header: &str) -> Option<String> {
        let request = user.call(Request::new(())).unwrap();
        request.metadata().get(header).map(|value| value.to_str().unwrap().to_owned())
    }

    fn logged_in(name: &str, password: &str) -> User {
        let mut user = User::default();
        user.set_login(name, password);
        user
    }

    #[test]
    fn any_name_makes_a_valid_header() {
        let sent = |name: &str| {
            let mut user = User::default();
            user.set_name(name);
            header(user, NAME_HEADER)
        };
        assert_eq!(sent("ada@host").unwrap(), "ada@host");
        assert_eq!(sent(" Åsa\n5% ").unwrap(), "%C3%85sa%0A5%25");
        assert_eq!(sent(&"é".repeat(1000)).unwrap().len(), 3 * MAX_NAME_BYTES);
        assert_eq!(sent(" "), None);
    }

    #[test]
    fn a_login_is_sent_and_never_shown() {
        let user = logged_in("Aladdin", "open sesame");
        assert_eq!(header(user.clone(), LOGIN_HEADER).unwrap(), "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==");
        let shown = format!("{user:?}");
        assert!(!shown.contains("sesame") && !shown.contains("QWxh"), "{shown}");
        assert_eq!(user.check(), Ok(()));
        for wrong in [logged_in("", "a"), logged_in("a:b", "c"), logged_in("a", ""), logged_in("a", &"b".repeat(5000))]
        {
            assert!(wrong.check().is_err());
        }
    }

    #[test]
    fn a_password_leaves_the_machine_in_plaintext_only_if_that_is_allowed() {
        let goes = |user: &User, host: &str| user.may_send_in_plaintext(host.parse().unwrap());
        let mut user = logged_in("ada", "open sesame");
        assert!(["127.0.0.1", "127.8.0.2", "::1", "::ffff:127.0.0.1"].iter().all(|host| goes(&user, host)));
        assert!(!goes(&user, "192.0.2.1") && !goes(&user, "2001:db8::1"));
        user.allows_plaintext_password = true;
        assert!(goes(&user, "192.0.2.1") && goes(&User::default(), "192.0.2.1"));
    }
}
