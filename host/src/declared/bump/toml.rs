//! What Cargo's manifests and Gradle's catalogs share: TOML with spans.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Fault;

pub type Item<'a> = Spanned<DeValue<'a>>;

pub fn parse(text: &str) -> Result<Item<'_>, Fault> {
    let root = DeTable::parse(text).map_err(|error| Fault {
        offset: error.span().map(|span| span.start),
        ..Fault::syntax("TOML", error.message())
    })?;
    Ok(Spanned::new(root.span(), DeValue::Table(root.into_inner())))
}

pub fn get<'t, 'a>(table: &'t Item<'a>, key: &str) -> Option<&'t Item<'a>> {
    table.get_ref().get(key)
}

pub fn get_str<'t>(table: &'t Item, key: &str) -> Option<&'t str> {
    get(table, key)?.get_ref().as_str()
}

/// The keys and values of the table under `key`, if there is one.
pub fn entries<'t, 'a>(
    table: &'t Item<'a>,
    key: &str,
) -> impl Iterator<Item = (&'t str, &'t Item<'a>)> + use<'t, 'a> {
    let inner = get(table, key).and_then(|item| item.get_ref().as_table());
    (inner.into_iter().flatten()).map(|(key, item)| (key.get_ref().as_ref(), item))
}

/// The span between a string's quotes.
pub fn inside(text: &str, item: &Item) -> Result<Range<usize>, Fault> {
    let span = item.span();
    if !item.get_ref().is_str() {
        let cause = "the version is not a string; write one plain version there, in quotes";
        return Err(Fault::new(span.start, cause));
    }
    let quotes = match text.get(span.start..span.start + 3) {
        Some("\"\"\"" | "'''") => 3,
        _ => 1,
    };
    Ok(span.start + quotes..span.end - quotes)
}
