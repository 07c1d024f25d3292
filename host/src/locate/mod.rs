//! Finds and stamps the versions inside a record.

mod header;
mod nested;

use std::ops::Range;
use std::sync::Arc;

pub use self::header::Header;
pub use self::nested::{Nesting, string};
use crate::course::Course;
use crate::edit::json::{self, Pointer};
use crate::error::{Error, Result};
use crate::manifest::{Action, Step};
use crate::resolve::Domain;
use crate::text::shorten;
use crate::version::Version;

/// Where each record holds its version. upcaster writes it after every hop, so steps need not.
#[derive(Clone, Debug)]
pub struct Versioning {
    pub(crate) form: Arc<Form>,
    missing: Option<Version>,
}

#[derive(Debug)]
pub(crate) enum Form {
    Field(Pointer),
    Header(Header),
    Column(String),
    Envelope {
        version: String,
        value: String,
    },
    /// The member's name, and a pointer to it.
    Tag(String, Pointer),
}

/// One value with a version of its own.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    /// Its domain's place in the course.
    pub route: usize,
    pub version: Version,
    /// What a step gets.
    pub value: Range<usize>,
    /// Where its version is written, if that is outside the value.
    pub label: Option<Range<usize>>,
    /// Its JSON Pointer in the record. Left empty for one that is at its target.
    pub path: String,
}

impl Versioning {
    fn new(form: Form) -> Self {
        Self {
            form: Arc::new(form),
            missing: None,
        }
    }

    /// In the member of each JSON record at this JSON Pointer, such as `/version`.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let field = Versioning::field("/v")?;
    /// let record = migrator.upcast("player", &field, br#"{"v":1,"hp":75}"#)?;
    /// assert_eq!(*record, *br#"{"v":2,"health":75}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn field(pointer: &str) -> Result<Self> {
        Ok(Self::new(Form::Field(member_pointer(pointer)?)))
    }

    /// In a binary record, as an integer of a type such as `u8`, `u16be` or `u32le`.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let header = Versioning::header(4, "u16be")?;
    /// assert_eq!(migrator.min_generation("player", &header, b"SAVE\0\x02...")?, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn header(offset: usize, integer: &str) -> Result<Self> {
        Ok(Self::new(Form::Header(Header::new(offset, integer)?)))
    }

    /// In another column of each row.
    ///
    /// A store gives such a record as its version in JSON, a line feed, and then what steps get.
    pub fn column(name: &str) -> Self {
        Self::new(Form::Column(name.to_owned()))
    }

    /// In an object with these two members around each record, and around each value that the
    /// manifests declare as `nested`. Steps get only the value.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let envelope = Versioning::envelope("g", "v")?;
    /// let record = migrator.upcast("player", &envelope, br#"{"g":1,"v":{"hp":75}}"#)?;
    /// assert_eq!(*record, *br#"{"g":2,"v":{"health":75}}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn envelope(version: &str, value: &str) -> Result<Self> {
        if version == value {
            return Err(Error::usage(
                "an envelope's `version` and `value` must be different members",
            ));
        }
        let (version, value) = (version.to_owned(), value.to_owned());
        Ok(Self::new(Form::Envelope { version, value }))
    }

    /// In this member of any object at any depth, as `"Domain.N"`. The store needs no domain of
    /// its own, and objects of domains that no plugin knows are left alone.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let tag = Versioning::tag("type")?;
    /// let team = migrator.upcast("team", &tag, br#"[{"type":"player.1","hp":75}]"#)?;
    /// assert_eq!(*team, *br#"[{"type":"player.2","health":75}]"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn tag(member: &str) -> Result<Self> {
        let pointer = member_pointer(&json::Key::Name(member).to_string())?;
        Ok(Self::new(Form::Tag(member.to_owned(), pointer)))
    }

    /// The version of records that lack the field, or whose column is `NULL`. Without this, they fail.
    ///
    /// ```
    /// # use upcaster::*;
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let field = Versioning::field("/v")?.missing(1);
    /// let record: serde_json::Value = migrator.upcast("player", &field, br#"{"hp":75}"#)?.parse()?;
    /// assert_eq!(record, serde_json::json!({ "v": 2, "health": 75 }));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn missing(mut self, version: impl Into<Version>) -> Self {
        self.missing = Some(version.into());
        self
    }

    /// The name of the column, if that is where the version is.
    pub fn column_name(&self) -> Option<&str> {
        match &*self.form {
            Form::Column(name) => Some(name),
            _ => None,
        }
    }

    /// Whether a step gets the whole record, version and all, and it has just one.
    pub(crate) fn is_flat(&self) -> bool {
        matches!(*self.form, Form::Field(_) | Form::Header(_))
    }

    /// Refuses a derived step that would put a field where the version is then written.
    pub(crate) fn admit(&self, step: &Step) -> Result<()> {
        match (&*self.form, &step.action) {
            (Form::Header(header), Action::Derived(conversion))
                if !conversion.keeps(header.span()) =>
            {
                Err(Error::refused(format!(
                    "the layouts of the step {} do not leave the version alone in bytes {} to {}; \
                     correct them, or the store's `header`",
                    step.label(),
                    header.span().start,
                    header.end() - 1
                )))
            }
            _ => Ok(()),
        }
    }

    /// Appends the record's sites, each after those within it.
    pub(crate) fn sites(
        &self,
        record: &[u8],
        course: &Course,
        sites: &mut Vec<Site>,
    ) -> Result<(), String> {
        let domain = &course.root().domain;
        let (version, label) = match &*self.form {
            Form::Envelope { version, value } => {
                return nested::envelopes(record, [version, value], course, sites);
            }
            Form::Tag(member, _) => return nested::tags(record, member, course, sites),
            Form::Header(header) => (header.read(record)?, None),
            Form::Field(pointer) => {
                let span = json::find(record, pointer).map_err(unreadable)?;
                (
                    self.or_missing(span.map(|span| &record[span]), pointer, domain)?,
                    None,
                )
            }
            Form::Column(name) => {
                let end = memchr::memchr(b'\n', record).ok_or("the store gave it no version")?;
                // A column of text holds a generation as text.
                let text = &record[..end];
                let digits = (text
                    .strip_prefix(b"\"")
                    .and_then(|rest| rest.strip_suffix(b"\"")))
                .filter(|inside| inside.iter().all(u8::is_ascii_digit));
                let text = Some(digits.unwrap_or(text)).filter(|text| *text != b"null");
                (self.or_missing(text, name, domain)?, Some(0..end))
            }
        };
        domain.check_kind(&version)?;
        sites.push(Site {
            route: course.root,
            version,
            value: label.as_ref().map_or(0, |label| label.end + 1)..record.len(),
            label,
            path: String::new(),
        });
        Ok(())
    }

    fn or_missing(
        &self,
        text: Option<&[u8]>,
        place: &dyn std::fmt::Display,
        domain: &Domain,
    ) -> Result<Version, String> {
        match text {
            Some(text) => parse(text, place, domain),
            None => self.missing.clone().ok_or_else(|| {
                format!(
                    "it has no `{place}`; if records without one are all of one version, \
                     give that as `missing` where you say how they are versioned"
                )
            }),
        }
    }

    /// Appends a step's result to `out`, with the new version if that lies within it.
    pub(crate) fn stamp(
        &self,
        result: &[u8],
        domain: &str,
        version: &Version,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let set = |pointer: &Pointer, value: &str, out: &mut Vec<u8>| {
            json::set_raw(result, pointer, value.as_bytes(), out).map_err(|error| {
                format!("the new version cannot be written to `{pointer}` in the result: {error}")
            })
        };
        let span_of = |pointer: &Pointer| {
            json::find(result, pointer).map_err(|error| format!("in the result: {error}"))
        };
        match &*self.form {
            Form::Field(pointer) => return set(pointer, &version.to_json(), out),
            Form::Header(header) => return header.stamp(result, version, out),
            Form::Column(_) => out.extend_from_slice(result),
            // Anything but one value would break out of its envelope.
            Form::Envelope { .. } => {
                out.extend_from_slice(&result[span_of(&Pointer::default())?.unwrap_or_default()])
            }
            Form::Tag(_, pointer) => {
                // A step may make a value one of another domain, and then its tag stands.
                let span = span_of(pointer)?;
                let tag = span.clone().and_then(|span| nested::string(&result[span]));
                let mut new = serde_json::Value::from(format!("{domain}.{version}")).to_string();
                if let Some(tag) = tag
                    .filter(|tag| nested::split_tag(tag).is_some_and(|(other, _)| other != domain))
                {
                    new = serde_json::Value::from(tag).to_string();
                }
                match span {
                    Some(span) => out.extend(
                        [&result[..span.start], new.as_bytes(), &result[span.end..]].concat(),
                    ),
                    None => set(pointer, &new, out)?,
                }
            }
        }
        Ok(())
    }
}

fn member_pointer(pointer: &str) -> Result<Pointer> {
    (Pointer::parse(pointer).ok().filter(|_| !pointer.is_empty())).ok_or_else(|| {
        Error::usage(format!(
            "the version field \"{pointer}\" is not a JSON Pointer to a member; write one like \"/version\""
        ))
    })
}

fn unreadable(error: json::Error) -> String {
    format!("its version cannot be read: {error}")
}

fn shown(json: &[u8]) -> String {
    shorten(String::from_utf8_lossy(json).into_owned(), 60)
}

/// Reads a version from JSON text.
fn parse(value: &[u8], place: &dyn std::fmt::Display, domain: &Domain) -> Result<Version, String> {
    let generation = || {
        // Writers that have only floats give 2 as `2.0`.
        let text = str::from_utf8(value).ok()?;
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let generation = whole.parse().ok().map(Version::Generation);
        generation.filter(|_| fraction.bytes().all(|digit| digit == b'0'))
    };
    let version = match domain.current {
        Version::Generation(_) => generation(),
        Version::Semantic(_) => {
            nested::string(value).and_then(|text| Version::semantic(&text).ok())
        }
    };
    version.ok_or_else(|| {
        format!(
            "`{place}` is {}, and `{}` uses {}",
            shown(value),
            domain.name,
            domain.current.kind()
        )
    })
}
