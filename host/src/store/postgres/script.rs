//! Just enough reading of SQL to split a script, and to see what each statement is.
//!
//! Each goes to the server as a prepared statement, which can only be one, so a mistake here
//! cannot let another slip through.

/// What a SQL step may begin with. The rest would leave the transaction, outlive it in the
/// connection, or reach the server's files.
const COMMANDS: [&str; 20] = [
    "alter", "analyze", "call", "cluster", "comment", "create", "delete", "do", "drop", "grant",
    "insert", "lock", "merge", "refresh", "reindex", "revoke", "select", "truncate", "update",
    "with",
];

/// What lies beyond the database, or in the connection.
const OBJECTS: [&str; 11] = [
    "database",
    "global",
    "group",
    "local",
    "role",
    "subscription",
    "system",
    "tablespace",
    "temp",
    "temporary",
    "user",
];

#[derive(PartialEq)]
enum Token {
    /// In lower case.
    Word(String),
    Quoted(String),
    /// A string, with its quotes.
    Text(String),
    Mark(char),
}

impl Token {
    fn word(&self) -> &str {
        match self {
            Self::Word(word) => word,
            _ => "",
        }
    }

    fn is_name(&self, name: &str) -> bool {
        matches!(self, Self::Word(text) | Self::Quoted(text) if text == name)
    }
}

fn in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()
}

/// Each with the offset of its end. What is not closed runs to the end of the text.
fn tokens(sql: &str) -> impl Iterator<Item = (Token, usize)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let rest = &sql[at..];
            let first = rest.chars().next()?;
            let (token, length) = if first.is_ascii_whitespace() {
                (None, 1)
            } else if rest.starts_with("--") {
                (None, rest.find(['\n', '\r']).unwrap_or(rest.len()))
            } else if rest.starts_with("/*") {
                (None, comment(rest))
            } else if let Some(length) = string(rest) {
                (Some(Token::Text(rest[..length].into())), length)
            } else if first == '"' {
                let length = quoted(rest, 1, b'"', false);
                let name = rest[1..length].strip_suffix('"').unwrap_or("");
                (Some(Token::Quoted(name.replace("\"\"", "\""))), length)
            } else if in_word(first) {
                let length = rest.find(|c| !in_word(c) && c != '$').unwrap_or(rest.len());
                (
                    Some(Token::Word(rest[..length].to_ascii_lowercase())),
                    length,
                )
            } else {
                (Some(Token::Mark(first)), 1)
            };
            at += length;
            if let Some(token) = token {
                return Some((token, at));
            }
        }
    })
}

/// They nest.
fn comment(text: &str) -> usize {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 && at < text.len() {
        (at, depth) = match text.as_bytes().get(at..at + 2) {
            Some(b"/*") => (at + 2, depth + 1),
            Some(b"*/") => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    at
}

/// The length of the string that the text begins with, if it does.
fn string(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b'\'', ..] => Some(quoted(text, 1, b'\'', false)),
        [b'e' | b'E', b'\'', ..] => Some(quoted(text, 2, b'\'', true)),
        [b'$', next, ..] if !next.is_ascii_digit() => {
            let tag = &text[..text[1..].find(|c| !in_word(c))? + 1];
            let body = text[tag.len()..].strip_prefix('$')?;
            let end = body.find(&text[..=tag.len()]);
            Some(end.map_or(text.len(), |end| end + 2 * (tag.len() + 1)))
        }
        _ => None,
    }
}

fn quoted(text: &str, mut at: usize, quote: u8, has_escapes: bool) -> usize {
    loop {
        at += match text.as_bytes().get(at..).unwrap_or_default() {
            [] => return text.len(),
            [b'\\', ..] if has_escapes => 2,
            [a, b, ..] if *a == quote && *b == quote => 2,
            [a, ..] if *a == quote => return at + 1,
            _ => 1,
        };
    }
}

pub fn statements(script: &str) -> Vec<&str> {
    let script = script.trim_start_matches('\u{feff}');
    let (mut all, mut start, mut last) = (Vec::new(), 0, Token::Mark(';'));
    // Within parentheses, and within the `BEGIN ATOMIC` of a function.
    let (mut depth, mut blocks) = (0, 0);
    let ending = (Token::Mark(';'), script.len());
    for (token, end) in tokens(script).chain([ending]) {
        match (&token, token.word()) {
            (Token::Mark('('), _) => depth += 1,
            (Token::Mark(')'), _) => depth -= 1,
            (_, "atomic") if last.word() == "begin" => blocks += 1,
            (_, "case") if blocks > 0 => blocks += 1,
            (_, "end") if blocks > 0 => blocks -= 1,
            (Token::Mark(';'), _) if (depth <= 0 && blocks == 0) || end == script.len() => {
                let statement = script[start..end].trim().trim_end_matches(';');
                all.extend((last != token && !statement.is_empty()).then_some(statement));
                start = end;
            }
            _ => {}
        }
        last = token;
    }
    all
}

/// Says why a SQL step may not have this statement.
pub fn check(statement: &str) -> Result<(), String> {
    let all: Vec<_> = tokens(statement).map(|(token, _)| token).collect();
    let words = all.iter().map(Token::word).filter(|word| !word.is_empty());
    let words: Vec<_> = words
        .filter(|word| !matches!(*word, "or" | "replace"))
        .take(3)
        .collect();
    let is_ours = |pair: &[Token]| {
        (pair[0].is_name("upcaster") && pair[1] == Token::Mark('.'))
            || (pair[0].word() == "schema" && pair[1].is_name("upcaster"))
    };
    let refused = match words[..] {
        _ if all.windows(2).any(is_ours) => {
            return Err("the schema `upcaster` is upcaster's own; leave it alone".into());
        }
        ["set", "local", "role" | "session" | "session_authorization"] => 3,
        ["set", "constraints" | "local", ..] => return Ok(()),
        ["alter" | "create" | "drop", object, ..] if OBJECTS.contains(&object) => 2,
        [command, ..] if COMMANDS.contains(&command) => return Ok(()),
        _ => words.len().min(1),
    };
    Err(format!(
        "a SQL step must stay within the run's transaction and its database, so it cannot have \
         `{}`; remove that",
        words[..refused].join(" ").to_uppercase()
    ))
}

/// Whether SQL has this name in it, even within a string, as the body of a `DO` is.
pub fn names(sql: &str, name: &str) -> bool {
    tokens(sql).any(|(token, _)| match &token {
        Token::Text(text) => {
            (text.split(|c| !in_word(c))).any(|word| word.eq_ignore_ascii_case(name))
        }
        _ => token.is_name(name),
    })
}
