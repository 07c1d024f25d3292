//! Just enough reading of SQL to find keywords in a stored definition.

pub struct Word {
    pub text: String,
    quoted: bool,
}

impl Word {
    pub fn is(&self, keyword: &str) -> bool {
        !self.quoted && self.text.eq_ignore_ascii_case(keyword)
    }
}

/// The names and keywords of some SQL, without its comments and punctuation.
pub fn words(mut sql: &str) -> impl Iterator<Item = Word> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii();
    std::iter::from_fn(move || {
        loop {
            let first = sql.chars().next()?;
            let rest = &sql[first.len_utf8()..];
            if in_word(first) {
                let (text, after) = sql.split_at(sql.find(|c| !in_word(c)).unwrap_or(sql.len()));
                sql = after;
                let text = text.to_owned();
                return Some(Word {
                    text,
                    quoted: false,
                });
            }
            if let '"' | '\'' | '`' | '[' = first {
                let close = if first == '[' { ']' } else { first };
                let (part, mut after) = rest.split_once(close)?;
                let mut text = part.to_owned();
                while let Some(doubled) = after.strip_prefix(close).filter(|_| first != '[') {
                    let (part, next) = doubled.split_once(close)?;
                    text = format!("{text}{close}{part}");
                    after = next;
                }
                sql = after;
                return Some(Word { text, quoted: true });
            }
            sql = match sql.get(..2) {
                Some("--") => sql.split_once('\n')?.1,
                Some("/*") => sql[2..].split_once("*/")?.1,
                _ => rest,
            };
        }
    })
}
