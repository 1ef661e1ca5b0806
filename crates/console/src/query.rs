//! A request's parameters, and the page of a list that they ask for.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde_json::{Value, json};
use skidway_model::{Error, ErrorCode, Result};

const MAX_QUERY_BYTES: usize = 8 << 10;

/// An empty parameter counts as absent.
pub struct Query(BTreeMap<String, String>);

impl Query {
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_QUERY_BYTES {
            return Err(invalid("the parameters are over 8 KiB long; shorten them"));
        }
        Ok(Self(form_urlencoded::parse(text.as_bytes()).into_owned().filter(|(_, value)| !value.is_empty()).collect()))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.text(name).ok_or_else(|| invalid(format!("the parameter `{name}` is missing")))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.text(name).map(|text| number(name, text)).transpose()
    }

    /// At least one and at most `most`, with commas between.
    pub fn numbers<T: FromStr>(&self, name: &str, most: usize) -> Result<Vec<T>> {
        let items = self.required(name)?.split(',');
        if items.clone().count() > most {
            return Err(invalid(format!("`{name}` may list at most {most}")));
        }
        items.map(|text| number(name, text)).collect()
    }

    /// Whether a name has what `search` asks for, in any case.
    pub fn search(&self) -> impl Fn(&str) -> bool + use<> {
        let wanted = self.text("search").unwrap_or_default().trim().to_lowercase();
        move |name| name.to_lowercase().contains(&wanted)
    }

    /// The `size` items that follow the first `skip`, and where they are in the list. A list that has become too
    /// short for that gives its last page.
    pub fn page<'a, T>(&self, items: &'a [T], size: usize) -> Result<(&'a [T], Value)> {
        let last_page = items.len().saturating_sub(1) / size * size;
        let skip = self.number::<usize>("skip")?.unwrap_or(0);
        let skip = if skip < items.len() { skip } else { last_page };
        let page = &items[skip..items.len().min(skip + size)];
        Ok((page, json!({"skip": skip, "size": size, "total": items.len()})))
    }
}

fn number<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| {
        let start = &text[..text.floor_char_boundary(40)];
        invalid(format!("`{name}` is {start:?}, which is no whole number in its range"))
    })
}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidRequest, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_decoded_and_numbers_keep_all_their_bits() {
        let query = Query::parse("name=a%2Fb+%23%25%3Ci%3E&offset=18446744073709551615&key=").unwrap();
        assert_eq!(query.text("name"), Some("a/b #%<i>"));
        assert_eq!(query.number("offset"), Ok(Some(u64::MAX)));
        assert_eq!(query.required("key").unwrap_err().code, ErrorCode::InvalidRequest);
    }

    #[test]
    fn a_bad_number_is_refused_by_its_name() {
        for text in ["-1", "1.5", "x", "4294967296", "%ff"] {
            let error = Query::parse(&format!("partition={text}")).unwrap().number::<u32>("partition").unwrap_err();
            assert!(error.message.contains("`partition`"), "{error}");
        }
        assert!(Query::parse("p=1,2,3").unwrap().numbers::<u32>("p", 2).is_err());
        assert!(Query::parse(&"x".repeat(MAX_QUERY_BYTES + 1)).is_err());
    }

    #[test]
    fn a_page_past_the_end_is_the_last() {
        let page = |text: &str, items: &[u8]| Query::parse(text).unwrap().page(items, 2).unwrap().0.to_vec();
        assert_eq!(page("", &[1, 2, 3]), [1, 2]);
        assert_eq!(page("skip=1", &[1, 2, 3]), [2, 3]);
        assert_eq!(page("skip=18446744073709551615", &[1, 2, 3]), [3]);
        assert!(page("skip=4", &[]).is_empty());
    }
}
