//! Which columns of a database look as if they hold records.

/// A table, its column, and some of that column's values.
pub type Documents = (String, String, Vec<Vec<u8>>);

/// Takes the columns of JSON and of blobs, and leaves those that look as if they hold records.
pub fn choose_documents(mut found: Vec<Documents>) -> Vec<Documents> {
    found.retain(|(.., values)| !values.is_empty());
    // Beside a column of JSON, blobs are more likely pictures than records.
    let is_json = |values: &[Vec<u8>]| values.iter().all(|value| starts_as_json(value));
    let with_json: Vec<_> = (found.iter().filter(|(.., values)| is_json(values)))
        .map(|(table, ..)| table.clone())
        .collect();
    found.retain(|(table, _, values)| is_json(values) || !with_json.contains(table));
    found
}

pub fn starts_as_json(value: &[u8]) -> bool {
    matches!(value.trim_ascii_start(), [b'{' | b'[', ..])
}
