//! Splits a Gradle script into tokens: enough to tell code from comments and strings.

use super::Fault;

/// How deep strings may nest in each other's `${...}`.
const DEEPEST: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Groovy,
    Kotlin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    /// What is between a string's quotes, as it is written.
    Text(&'a str),
    /// Any other character. A line break is one, unless the statement must go on.
    Mark(u8),
}

/// The tokens, and the offset of each.
pub fn tokens(text: &str, language: Language) -> Result<(Vec<Token<'_>>, Vec<usize>), Fault> {
    let mut lexer = Lexer {
        text,
        language,
        at: 0,
    };
    if text.starts_with("#!") {
        lexer.at = lexer.line_end();
    }
    let (mut tokens, mut offsets) = (Vec::new(), Vec::new());
    while let Some((token, offset)) = lexer.next(tokens.last().copied(), 0)? {
        let goes_on = |token| matches!(token, Token::Mark(b'.' | b'+' | b',' | b')'));
        if goes_on(token) && tokens.last() == Some(&Token::Mark(b'\n')) {
            tokens.pop();
            offsets.pop();
        }
        tokens.push(token);
        offsets.push(offset);
    }
    Ok((tokens, offsets))
}

struct Lexer<'a> {
    text: &'a str,
    language: Language,
    at: usize,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn line_end(&self) -> usize {
        memchr::memchr(b'\n', self.rest()).map_or(self.text.len(), |len| self.at + len)
    }

    fn next(
        &mut self,
        previous: Option<Token>,
        depth: usize,
    ) -> Result<Option<(Token<'a>, usize)>, Fault> {
        let follows = |marks: &[u8]| matches!(previous, Some(Token::Mark(m)) if marks.contains(&m));
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        let is_groovy = self.language == Language::Groovy;
        loop {
            let start = self.at;
            let quote = match self.rest() {
                [] => return Ok(None),
                [b'/', b'/', ..] => {
                    self.at = self.line_end();
                    continue;
                }
                [b'/', b'*', ..] => {
                    self.comment()?;
                    continue;
                }
                [b'\\', b'\n', ..] | [b'\\', b'\r', b'\n', ..] => {
                    self.at = self.line_end() + 1;
                    continue;
                }
                [byte, ..]
                    if b" \t\r\\".contains(byte) || *byte == b'\n' && follows(b"\n,(:=+") =>
                {
                    self.at += 1;
                    continue;
                }
                [b'"', b'"', b'"', ..] => "\"\"\"",
                [b'\'', b'\'', b'\'', ..] => "'''",
                [b'"', ..] => "\"",
                [b'\'', ..] => "'",
                // Where no division can be, a slash opens one of Groovy's patterns.
                [b'/', ..] if is_groovy && follows(b"(,=~:[") => "/",
                [byte, ..] if is_word(byte) => {
                    self.at += self.rest().iter().take_while(|byte| is_word(byte)).count();
                    return Ok(Some((Token::Word(&self.text[start..self.at]), start)));
                }
                [byte, ..] => {
                    self.at += 1;
                    return Ok(Some((Token::Mark(*byte), start)));
                }
            };
            return self.string(quote, depth).map(Some);
        }
    }

    fn comment(&mut self) -> Result<(), Fault> {
        let (start, mut open) = (self.at, 0);
        loop {
            match self.rest() {
                [] => return Err(Fault::new(start, "this comment never ends; close it")),
                [b'/', b'*', ..] if open == 0 || self.language == Language::Kotlin => open += 1,
                [b'*', b'/', ..] => open -= 1,
                _ => {
                    self.at += 1;
                    continue;
                }
            }
            self.at += 2;
            if open == 0 {
                return Ok(());
            }
        }
    }

    fn string(&mut self, quote: &str, depth: usize) -> Result<(Token<'a>, usize), Fault> {
        self.at += quote.len();
        let start = self.at;
        let is_raw = quote.len() == 3 && self.language == Language::Kotlin;
        loop {
            match self.rest() {
                // In a raw string, quotes before the last three are text.
                [b'"', b'"', b'"', b'"', ..] if is_raw => self.at += 1,
                rest if rest.starts_with(quote.as_bytes()) => break,
                [b'\\', b'\r', b'\n', ..] => self.at += 3,
                [b'\\', ..] if !is_raw => self.at += 2,
                [b'$', b'{', ..] if quote.starts_with('"') && depth < DEEPEST => {
                    self.at += 2;
                    self.interpolation(depth + 1)?;
                }
                [byte, ..] if *byte != b'\n' || !matches!(quote, "'" | "\"") => self.at += 1,
                _ => return Err(Fault::new(start, "this string never ends; close it")),
            }
        }
        let text = &self.text[start..self.at];
        self.at += quote.len();
        Ok((Token::Text(text), start))
    }

    fn interpolation(&mut self, depth: usize) -> Result<(), Fault> {
        let (mut open, mut previous) = (1, None);
        while open > 0
            && let Some((token, _)) = self.next(previous, depth)?
        {
            match token {
                Token::Mark(b'{') => open += 1,
                Token::Mark(b'}') => open -= 1,
                _ => {}
            }
            previous = Some(token);
        }
        Ok(())
    }
}
