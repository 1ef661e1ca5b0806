//! Replies that come in pages. A page's token is the number or the name of its first item.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;

use skidway_access::{Principal, Resource};
use skidway_model::Result;
use skidway_model::metadata::{Metadata, Topic};

use super::invalid;

/// The item that a token names, unless it is the empty one of the first page.
pub fn number<T: FromStr>(token: &str) -> Result<Option<T>> {
    let malformed = |_| invalid("`page_token` is not one that this call gave out; pass the last reply's, or none");
    (!token.is_empty()).then(|| token.parse().map_err(malformed)).transpose()
}

/// One page of the named topics, or of all that the caller sees if none is named, and the token of the next.
pub fn topics<'a>(
    metadata: &'a Metadata,
    caller: &Principal,
    names: &[String],
    token: &str,
    size: usize,
) -> Result<(Vec<&'a Arc<Topic>>, String)> {
    let mut names: BTreeSet<_> = names.iter().map(String::as_str).collect();
    if names.is_empty() {
        names.extend(metadata.topic_ids.keys().map(String::as_str).filter(|name| caller.sees(Resource::Topic(name))));
    }
    let mut rest = names.range(token..);
    let page = rest.by_ref().take(size).map(|name| metadata.topic_named(name)).collect::<Result<_>>()?;
    Ok((page, rest.next().map(|name| (*name).to_owned()).unwrap_or_default()))
}
