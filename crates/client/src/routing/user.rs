//! The header that tells the audit log who made an admin call.

use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::{Request, Status};

const HEADER: &str = "skidway-user";
const MAX_NAME_BYTES: usize = 256;

/// Adds the header to a call, if there is a name.
#[derive(Clone, Debug, Default)]
pub(crate) struct User(Option<AsciiMetadataValue>);

impl User {
    /// gRPC allows only printable ASCII in a header, so every other byte is percent-encoded, and so is `%`.
    pub fn new(name: &str) -> Self {
        let name = name.trim();
        let encode = |byte: u8| match byte {
            b' '..=b'~' if byte != b'%' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let encoded: String = name[..name.floor_char_boundary(MAX_NAME_BYTES)].bytes().map(encode).collect();
        Self(encoded.parse().ok().filter(|_| !name.is_empty()))
    }
}

impl Interceptor for User {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(name) = &self.0 {
            request.metadata_mut().insert(HEADER, name.clone());
        }
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(name: &str) -> Option<String> {
        let request = User::new(name).call(Request::new(())).unwrap();
        request.metadata().get(HEADER).map(|value| value.to_str().unwrap().to_owned())
    }

    #[test]
    fn any_name_makes_a_valid_header() {
        assert_eq!(header("ada@host").unwrap(), "ada@host");
        assert_eq!(header(" Åsa\n5% ").unwrap(), "%C3%85sa%0A5%25");
        assert_eq!(header(&"é".repeat(1000)).unwrap().len(), 3 * MAX_NAME_BYTES);
        assert_eq!(header(" "), None);
    }
}
