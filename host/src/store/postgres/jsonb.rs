//! JSON as a `jsonb` column gives it back.
//!
//! With results in that form, their digests are those of what is stored, and the server need not
//! send any of them back.

use std::borrow::Cow;
use std::ops::Range;

use crate::edit::json::{self, Value, Walker};
use crate::limits::Bytes;
use crate::store::sql::row::unframe;
use crate::text::shorten;

/// The most digits that `numeric` has before the point, and after it.
const MOST_WHOLE: i64 = 131_072;
const MOST_FRACTION: i64 = 16_383;

struct Problem(String);

impl From<json::Error> for Problem {
    fn from(error: json::Error) -> Self {
        Self(error.to_string())
    }
}

pub fn normalise(text: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<(), String> {
    let mut printer = Printer {
        text,
        limit,
        out,
        members: Vec::with_capacity(16),
    };
    Walker::whole(text, |walker| printer.value(walker))
        .map_err(|Problem(cause)| format!("a jsonb column cannot hold the result, as {cause}"))
}

/// For a record that follows its version.
pub fn normalise_framed(framed: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<(), String> {
    let (_, record) = unframe(framed).ok_or("its version is damaged")?;
    out.extend_from_slice(&framed[..framed.len() - record.len()]);
    normalise(record, limit, out)
}

struct Printer<'a, 'o> {
    text: &'a [u8],
    limit: usize,
    out: &'o mut Vec<u8>,
    /// Those of the objects that are open: each name, and where the member is in `out`.
    members: Vec<(Cow<'a, str>, Range<usize>)>,
}

impl<'a> Printer<'a, '_> {
    fn value(&mut self, walker: &mut Walker<'a>) -> Result<(), Problem> {
        match walker.first() {
            b'{' => self.object(walker)?,
            b'[' => {
                self.out.push(b'[');
                let start = self.out.len();
                walker.items(|walker| {
                    self.separate(start);
                    self.value(walker)
                })?;
                self.out.push(b']');
            }
            first => {
                let token = &self.text[walker.skip()?];
                match first {
                    b'"' => string(token, self.out)?,
                    b't' | b'f' | b'n' => self.out.extend_from_slice(token),
                    _ => number(token, self.out)?,
                }
            }
        }
        match self.out.len() > self.limit {
            true => Err(Problem(format!(
                "it would grow beyond {} (`limits.record_bytes`)",
                Bytes(self.limit)
            ))),
            false => Ok(()),
        }
    }

    fn separate(&mut self, start: usize) {
        if self.out.len() > start {
            self.out.extend_from_slice(b", ");
        }
    }

    fn object(&mut self, walker: &mut Walker<'a>) -> Result<(), Problem> {
        self.out.push(b'{');
        let (start, first) = (self.out.len(), self.members.len());
        let mut after_last = walker.offset();
        walker.members(|walker, name| {
            self.separate(start);
            let (member, before) = (self.out.len(), &self.text[after_last..walker.offset()]);
            let open = before.iter().position(|&byte| byte == b'"').unwrap_or(0);
            let close = before.iter().rposition(|&byte| byte == b'"').unwrap_or(0);
            string(&before[open..=close], self.out)?;
            self.out.extend_from_slice(b": ");
            self.value(walker)?;
            self.members.push((name, member..self.out.len()));
            after_last = walker.offset();
            Ok::<_, Problem>(())
        })?;

        let members = &mut self.members[first..];
        let order = |a: &str, b: &str| (a.len(), a).cmp(&(b.len(), b));
        if !members.is_sorted_by(|(a, _), (b, _)| order(a, b).is_lt()) {
            members.sort_by(|(a, _), (b, _)| order(a, b));
            if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                let name = shorten(pair[0].0.to_string(), 80);
                return Err(Problem(format!(
                    "it has the member `{name}` twice, and one would be lost"
                )));
            }
            let end = self.out.len();
            for (_, span) in members {
                if self.out.len() > end {
                    self.out.extend_from_slice(b", ");
                }
                self.out.extend_from_within(span.clone());
            }
            self.out.drain(start..end);
        }
        self.members.truncate(first);
        self.out.push(b'}');
        Ok(())
    }
}

/// serde_json escapes just what the server does, and in the same way.
fn string(token: &[u8], out: &mut Vec<u8>) -> Result<(), Problem> {
    if token.contains(&b'\\') {
        let _ = serde_json::to_writer(out, &Value::parse(token)?.as_str()?);
    } else {
        out.extend_from_slice(token);
    }
    Ok(())
}

/// A JSON number: its sign, its digits with no zero in front, and how many of them follow the point.
pub struct Decimal {
    is_negative: bool,
    digits: Vec<u8>,
    scale: i64,
}

impl Decimal {
    pub fn of(token: &[u8]) -> Option<Self> {
        let token = str::from_utf8(token).ok()?;
        let (mantissa, exponent) = token.split_once(['e', 'E']).unwrap_or((token, "0"));
        let fraction = mantissa.split_once('.').map_or(0, |(_, after)| after.len());
        let digits = mantissa.bytes().filter(u8::is_ascii_digit);
        let digits: Vec<_> = digits.skip_while(|&digit| digit == b'0').collect();
        Some(Self {
            is_negative: token.starts_with('-') && !digits.is_empty(),
            scale: fraction as i64 - i64::from(exponent.parse::<i32>().ok()?),
            digits,
        })
    }

    /// The same for all ways to write one number.
    pub fn value(&self) -> (bool, &[u8], i64) {
        let zeros = self.digits.iter().rev().take_while(|&&d| d == b'0').count();
        match &self.digits[..self.digits.len() - zeros] {
            [] => (false, &[], 0),
            digits => (self.is_negative, digits, self.scale - zeros as i64),
        }
    }
}

fn number(token: &[u8], out: &mut Vec<u8>) -> Result<(), Problem> {
    if !token.starts_with(b"-0") && !token.iter().any(|byte| matches!(byte, b'e' | b'E')) {
        out.extend_from_slice(token);
        return Ok(());
    }
    let fits =
        |n: &Decimal| n.scale <= MOST_FRACTION && n.digits.len() as i64 - n.scale <= MOST_WHOLE;
    let Some(mut number) = Decimal::of(token).filter(fits) else {
        return Err(Problem("a number in it has too many digits".into()));
    };
    let (digits, fraction) = (&mut number.digits, number.scale.max(0) as usize);
    if !digits.is_empty() {
        digits.resize(digits.len() + (-number.scale).max(0) as usize, b'0');
    }
    out.extend(number.is_negative.then_some(b'-'));
    out.resize(
        out.len() + (fraction + 1).saturating_sub(digits.len()),
        b'0',
    );
    out.extend_from_slice(digits);
    if fraction > 0 {
        out.insert(out.len() - fraction, b'.');
    }
    Ok(())
}
