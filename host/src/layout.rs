//! Fixed-size binary records, field by field, and the steps that follow from two layouts.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::limits::LARGEST_RECORD;
use crate::text::parse_hex;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "WrittenLayout")]
pub struct Layout {
    pub size: usize,
    fields: Vec<Field>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct WrittenLayout {
    size: usize,
    fields: Vec<Field>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Field {
    name: String,
    /// `bool`, an integer or float such as `u16` or `f32`, or `bytes(N)`.
    #[serde(rename = "type")]
    #[cfg_attr(test, schemars(with = "String"))]
    ty: Type,
    offset: usize,
    default: Option<Value>,
}

/// Little-endian, with widths in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
enum Type {
    Bool,
    Unsigned(usize),
    Signed(usize),
    Float(usize),
    Bytes(usize),
}

impl TryFrom<String> for Type {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let bytes = name
            .strip_prefix("bytes(")
            .and_then(|rest| rest.strip_suffix(')')?.parse().ok());
        let sized = [1, 2, 4, 8]
            .into_iter()
            .flat_map(|width| [Self::Unsigned(width), Self::Signed(width)]);
        let mut fixed = sized.chain([Self::Bool, Self::Float(4), Self::Float(8)]);
        (fixed.find(|ty| ty.to_string() == name))
            .or(bytes.filter(|width| *width > 0).map(Self::Bytes))
            .ok_or_else(|| {
                format!("`{name}` is no type; use bool, u8 to u64, i8 to i64, f32, f64 or bytes(N)")
            })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Unsigned(width) => write!(f, "u{}", width * 8),
            Self::Signed(width) => write!(f, "i{}", width * 8),
            Self::Float(width) => write!(f, "f{}", width * 8),
            Self::Bytes(width) => write!(f, "bytes({width})"),
        }
    }
}

impl Type {
    fn width(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Unsigned(width)
            | Self::Signed(width)
            | Self::Float(width)
            | Self::Bytes(width) => width,
        }
    }

    /// How to make every value of this type one of `new`, if none would be lost.
    fn conversion_to(self, new: Self) -> Option<Operation> {
        use Type::*;
        match (self, new) {
            _ if self == new => Some(Operation::Copy),
            _ if self.width() >= new.width() => None,
            (Unsigned(_), Unsigned(_) | Signed(_)) | (Bytes(_), Bytes(_)) => Some(Operation::Copy),
            (Signed(_), Signed(_)) => Some(Operation::ExtendSign),
            (Float(_), Float(_)) => Some(Operation::WidenFloat),
            _ => None,
        }
    }

    /// A default's bytes, which may be fewer than the field's. Bytes are written in hex.
    fn encode(self, value: &Value) -> Option<Vec<u8>> {
        let integer = value
            .as_i64()
            .map(i128::from)
            .or(value.as_u64().map(i128::from));
        let within = |range: Range<i128>, width| {
            Some(integer.filter(|n| range.contains(n))?.to_le_bytes()[..width].to_vec())
        };
        match self {
            Self::Bool => Some(vec![value.as_bool()?.into()]),
            Self::Unsigned(width) => within(0..1 << (8 * width), width),
            Self::Signed(width) => within(-1 << (8 * width - 1)..1 << (8 * width - 1), width),
            Self::Float(4) => Some(value.as_f64()? as f32)
                .filter(|n| n.is_finite())
                .map(|n| n.to_le_bytes().to_vec()),
            Self::Float(_) => Some(value.as_f64()?.to_le_bytes().to_vec()),
            Self::Bytes(width) => parse_hex(value.as_str()?).filter(|bytes| bytes.len() <= width),
        }
    }
}

impl Field {
    fn span(&self) -> Range<usize> {
        self.offset..self.offset.saturating_add(self.ty.width())
    }
}

impl TryFrom<WrittenLayout> for Layout {
    type Error = String;

    fn try_from(WrittenLayout { size, mut fields }: WrittenLayout) -> Result<Self, String> {
        if !(1..=LARGEST_RECORD).contains(&size) || fields.is_empty() {
            return Err(
                "a layout needs a `size` from 1 byte to 1 GiB, and at least one field".into(),
            );
        }
        fields.sort_by_key(|field| field.offset);
        let (mut names, mut free) = (BTreeSet::new(), 0);
        for field in &fields {
            let problem = if !names.insert(&field.name) {
                "is there twice"
            } else if field.offset < free {
                "overlaps the one before it"
            } else if field.span().end > size {
                "ends beyond the layout's `size`"
            } else if field
                .default
                .as_ref()
                .is_some_and(|value| field.ty.encode(value).is_none())
            {
                "has a `default` that its type cannot hold"
            } else {
                free = field.span().end;
                continue;
            };
            return Err(format!("the field `{}` {problem}", field.name));
        }
        Ok(Self { size, fields })
    }
}

/// How much two layouts, or a field of them, differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LayoutClass {
    /// Not at all.
    Identical,
    /// Fields are added, removed or moved.
    Compatible,
    /// A field's new type holds every value of its old one.
    Widening,
    /// A field's new type does not, so the change needs a function.
    Breaking,
}

impl fmt::Display for LayoutClass {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["identical", "compatible", "widening", "breaking"][*self as usize])
    }
}

/// What happens to one field between two layouts.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FieldChange {
    /// The field's name.
    pub field: String,
    /// How much it changes.
    pub class: LayoutClass,
    /// Such as `i32 -> i64` or `added`.
    pub change: String,
}

#[derive(Clone, Copy, Debug)]
enum Operation {
    /// What is left of the new field stays zero.
    Copy,
    ExtendSign,
    WidenFloat,
}

/// A step that the host runs itself.
#[derive(Debug)]
pub struct Conversion {
    size: usize,
    defaults: Vec<(usize, Vec<u8>)>,
    moves: Vec<(Range<usize>, Range<usize>, Operation)>,
    /// Bytes that no old field names, and that have no place in the new layout.
    homeless: Vec<Range<usize>>,
    /// One for each field that is removed, and then one for those bytes.
    losses: Vec<String>,
    pub is_identity: bool,
}

impl Conversion {
    /// Returns what is lost.
    pub fn apply(&self, old: &[u8], new: &mut Vec<u8>) -> &[String] {
        new.clear();
        new.resize(self.size, 0);
        for (offset, bytes) in &self.defaults {
            new[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        for (from, to, operation) in &self.moves {
            let (from, to) = (&old[from.clone()], &mut new[to.clone()]);
            match (operation, from) {
                (Operation::WidenFloat, &[a, b, c, d]) => {
                    to.copy_from_slice(&f64::from(f32::from_le_bytes([a, b, c, d])).to_le_bytes());
                    continue;
                }
                (Operation::ExtendSign, [.., 0x80..=0xff]) => to.fill(0xff),
                _ => {}
            }
            to[..from.len()].copy_from_slice(from);
        }
        let is_blank = |span: &Range<usize>| old[span.clone()].iter().all(|byte| *byte == 0);
        &self.losses[..self.losses.len() - usize::from(self.homeless.iter().all(is_blank))]
    }

    /// Whether these bytes come out where and as they went in.
    pub fn keeps(&self, span: Range<usize>) -> bool {
        let stays =
            |at: usize| (self.moves.iter()).any(|(from, to, _)| from == to && from.contains(&at));
        span.into_iter().all(stays)
    }

    /// Bytes that no field names, such as a file's magic number, stay where both layouts have room.
    fn keep_unnamed(&mut self, old: &Layout, new: &Layout) {
        let (room, mut first) = (new.gaps(), 0);
        for mut gap in old.gaps() {
            first += room[first..].partition_point(|free| free.end <= gap.start);
            let end = gap.end;
            for free in room[first..].iter().take_while(|free| free.start < end) {
                let both = gap.start.max(free.start)..gap.end.min(free.end);
                self.homeless.push(gap.start..both.start);
                gap.start = both.end;
                self.moves.push((both.clone(), both, Operation::Copy));
            }
            self.homeless.push(gap);
        }
        self.homeless.retain(|span| !span.is_empty());
        (self.losses).push(
            "bytes that no field names were not zero, and have no place in the new layout".into(),
        );
    }
}

impl Layout {
    /// The runs of bytes that no field names, in order.
    fn gaps(&self) -> Vec<Range<usize>> {
        let mut spans: Vec<_> = self.fields.iter().map(Field::span).collect();
        spans.sort_by_key(|span| span.start);
        let starts = [0].into_iter().chain(spans.iter().map(|span| span.end));
        let ends = spans.iter().map(|span| span.start).chain([self.size]);
        (starts
            .zip(ends)
            .map(|(start, end)| start..end)
            .filter(|gap| !gap.is_empty()))
        .collect()
    }
}

/// The changes field by field and, unless one is breaking, the step that makes them.
pub fn compare(old: &Layout, new: &Layout) -> (Vec<FieldChange>, Option<Conversion>) {
    use LayoutClass::*;
    let mut conversion = Conversion {
        size: new.size,
        defaults: Vec::new(),
        moves: Vec::new(),
        homeless: Vec::new(),
        losses: Vec::new(),
        is_identity: old.size == new.size,
    };
    let mut before: std::collections::BTreeMap<_, _> = old
        .fields
        .iter()
        .map(|field| (&field.name, field))
        .collect();
    let mut changes = Vec::new();
    let mut note = |field: &Field, class, change| {
        let field = field.name.clone();
        changes.push(FieldChange {
            field,
            class,
            change,
        });
    };
    for field in &new.fields {
        let Some(before) = before.remove(&field.name) else {
            let default = field.default.as_ref();
            (conversion.defaults)
                .extend(default.and_then(|value| Some((field.offset, field.ty.encode(value)?))));
            note(
                field,
                Compatible,
                format!(
                    "added, as {}",
                    default.map_or("zero".into(), Value::to_string)
                ),
            );
            continue;
        };
        let operation = before.ty.conversion_to(field.ty);
        (conversion.moves)
            .extend(operation.map(|operation| (before.span(), field.span(), operation)));
        let retyped = format!("{} -> {}", before.ty, field.ty);
        match operation {
            None => note(field, Breaking, retyped),
            Some(_) if before.ty != field.ty => note(field, Widening, retyped),
            Some(_) if before.offset == field.offset => note(field, Identical, "as it was".into()),
            Some(_) => note(
                field,
                Compatible,
                format!("moved from byte {} to {}", before.offset, field.offset),
            ),
        }
    }
    for field in before.into_values() {
        conversion
            .losses
            .push(format!("the field `{}` was removed", field.name));
        note(field, Compatible, "removed".into());
    }
    conversion.keep_unnamed(old, new);
    conversion.is_identity &= class(&changes) == Identical;
    let conversion = (class(&changes) != Breaking).then_some(conversion);
    (changes, conversion)
}

pub fn class(changes: &[FieldChange]) -> LayoutClass {
    (changes.iter().map(|change| change.class).max()).unwrap_or(LayoutClass::Identical)
}
