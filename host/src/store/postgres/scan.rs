//! Reads a table in the order of its key, a page at a time.
//!
//! No cursor stays open: a table with one cannot be altered, and a run that commits as it goes
//! would have to keep a copy of the table behind it.

use std::fmt::Write;

use postgres::Row;
use postgres::types::{ToSql, Type};

use super::column::{Column, Kind, Notation};
use super::fault::Outcome;
use super::jsonb::normalise;
use super::session::Session;
use super::table::{Form, Table};
use crate::batch::{Batch, FULL_BYTES, Record};
use crate::text::list;

/// How many ordinary batches a page may hold. The server has nothing to do between the
/// statements that write pages, so those should be few.
pub const PAGE_BATCHES: usize = 4;
const PAGE_BYTES: usize = PAGE_BATCHES * FULL_BYTES;

/// Rows beyond this much are left for the next page.
const MOST_BYTES: usize = 16 * FULL_BYTES;

#[derive(Clone)]
pub struct Scan {
    pub form: Form,
    /// The address of the last row that was read.
    last: Option<String>,
    /// How many rows should fill a batch, by the last page.
    page: usize,
}

impl Scan {
    pub fn new(form: Form) -> Self {
        Self {
            form,
            last: None,
            page: 16,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.last.is_some()
    }

    pub fn read(&mut self, session: &Session, table: &Table, batch: &mut Batch) -> Outcome<()> {
        let mut reader = Reader::new(table, self.form);
        let key = list(table.key().map(Column::sql));
        let last = self.last.clone();
        let last: Vec<_> = last
            .iter()
            .flat_map(|address| address.split('\0'))
            .collect();
        let bounds = (table.key().zip(1..=last.len()))
            .map(|(column, n)| column.writing(Notation::Plain, &format!("${n}")));
        let after = match list(bounds) {
            bounds if bounds.is_empty() => bounds,
            bounds => format!("WHERE ({key}) > ({bounds})"),
        };
        let sql = format!(
            "SELECT {} FROM {} t {after} ORDER BY {key} LIMIT {}",
            reader.selection(batch.record_limit()),
            table.name.sql(),
            self.page.min(batch.room()).max(1)
        );
        let mut taken = 0;
        session.stream(&sql, &typed(&last, &Type::TEXT), |row| {
            if batch.size() < MOST_BYTES {
                reader.add(row, batch)?;
                taken += 1;
            }
            Ok(())
        })?;
        if taken > 0 {
            self.page = (taken * PAGE_BYTES / batch.size().max(1)).min(4 * taken);
            self.last = Some(reader.address);
        }
        Ok(())
    }
}

pub fn typed<'a, T: ToSql + Sync>(
    all: &'a [T],
    kind: &Type,
) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    (all.iter().map(|one| (one as _, kind.clone()))).collect()
}

/// For each column of the key, its text in each of these records. Their addresses have those
/// with a NUL between, which no text of the server's holds.
pub fn keys<'a>(
    table: &Table,
    records: impl Iterator<Item = Record<'a>>,
) -> Vec<Vec<Option<&'a str>>> {
    let mut arrays = vec![Vec::new(); table.key().len()];
    for record in records {
        let parts = record.address.split(|&byte| byte == 0);
        for (array, part) in arrays.iter_mut().zip(parts) {
            array.push(str::from_utf8(part).ok());
        }
    }
    arrays
}

/// Adds each of these records as it is now, unless it is gone. `locking` ends the query.
pub fn read_again(
    session: &Session,
    table: &Table,
    form: Form,
    records: &[Record],
    locking: &str,
    batch: &mut Batch,
) -> Outcome<()> {
    let (mut reader, keys) = (
        Reader::new(table, form),
        keys(table, records.iter().copied()),
    );
    let [wanted, pairing] = table.join(keys.len());
    let sql = format!(
        "SELECT {} FROM {wanted} JOIN {} t ON {pairing} ORDER BY u.n {locking}",
        reader.selection(batch.record_limit()),
        table.name.sql(),
    );
    let parameters = typed(&keys, &Type::TEXT_ARRAY);
    (session.stream(&sql, &parameters, |row| reader.add(row, batch))).map(drop)
}

/// Turns rows into records.
struct Reader<'t> {
    table: &'t Table,
    form: Form,
    parts: Vec<&'t Column>,
    version: Option<&'t Column>,
    address: String,
    key: String,
    body: Vec<u8>,
}

impl<'t> Reader<'t> {
    fn new(table: &'t Table, form: Form) -> Self {
        let version = table.versions.filter(|_| form != Form::Image);
        Self {
            table,
            form,
            parts: table.parts(form),
            version: version.map(|place| &table.columns[place]),
            address: String::new(),
            key: String::new(),
            body: Vec::new(),
        }
    }

    /// The key, any version, and the record's parts. Text or bytes beyond `limit` are not loaded,
    /// and one more column says so.
    fn selection(&self, limit: usize) -> String {
        let labels = self.table.key().chain(self.version);
        let labels = labels.map(|column| column.reading(Notation::Plain));
        let parts: Vec<_> = match (self.form, &self.parts[..]) {
            (Form::Column(_), [column]) if matches!(column.kind, Kind::Text | Kind::Bytes) => {
                let value = match column.kind {
                    Kind::Bytes => column.sql(),
                    _ => column.reading(Notation::Plain),
                };
                let fits = format!("octet_length({value}) <= {limit}");
                vec![format!("CASE WHEN {fits} THEN {value} END"), fits]
            }
            (form, parts) => (parts.iter().map(|part| part.reading(form.notation()))).collect(),
        };
        list(labels.chain(parts))
    }

    fn add(&mut self, row: &Row, batch: &mut Batch) -> Result<(), postgres::Error> {
        self.name(row)?;
        let mut first = self.table.key().len();
        self.body.clear();
        if self.version.is_some() {
            push_version(row.try_get(first)?, &mut self.body);
            first += 1;
        }
        match self.form {
            Form::Column(_) => {
                let record = match self.parts[0].kind {
                    Kind::Bytes => row.try_get::<_, Option<&[u8]>>(first)?,
                    _ => row.try_get::<_, Option<&str>>(first)?.map(str::as_bytes),
                };
                let Some(record) = record else {
                    match row.try_get(first + 1) {
                        Ok(Some(false)) => batch.push_too_large(&self.key),
                        _ => batch.skip(&self.key),
                    }
                    return Ok(());
                };
                // In another encoding, names have other lengths, and so another order.
                let (start, kind) = (self.body.len(), self.parts[0].kind);
                let is_normalised = (kind == Kind::Jsonb && !self.table.is_utf8)
                    && normalise(record, usize::MAX, &mut self.body).is_ok();
                if !is_normalised {
                    self.body.truncate(start);
                    self.body.extend_from_slice(record);
                }
            }
            Form::Row => {
                self.body.push(b'{');
                for (n, column) in self.parts.iter().enumerate() {
                    self.body.extend((n > 0).then_some(b','));
                    let _ = serde_json::to_writer(&mut self.body, &column.name);
                    self.body.push(b':');
                    column.push_member(row.try_get(first + n)?, &mut self.body);
                }
                self.body.push(b'}');
            }
            Form::Image => write_image(&self.parts, row, first, &mut self.body)?,
        }
        batch.push(Record {
            key: &self.key,
            body: &self.body,
            address: self.address.as_bytes(),
            tag: 0,
        });
        Ok(())
    }

    /// A key of one column stands bare; any other is a list of SQL literals.
    fn name(&mut self, row: &Row) -> Result<(), postgres::Error> {
        self.address.clear();
        self.key.clear();
        if self.table.key().len() == 1 {
            self.address.push_str(row.try_get(0)?);
            self.key.push_str(&self.address);
            return Ok(());
        }
        for (n, column) in self.table.key().enumerate() {
            let text: &str = row.try_get(n)?;
            self.address.extend((n > 0).then_some('\0'));
            self.address.push_str(text);
            self.key.push_str(if n == 0 { "(" } else { ", " });
            let _ = match column.kind {
                Kind::Integer => self.key.write_str(text),
                _ => write!(self.key, "'{}'", text.replace('\'', "''")),
            };
        }
        self.key.push(')');
        Ok(())
    }
}

/// A generation is a number even in a column of text, as it is in a step's result.
fn push_version(text: Option<&str>, out: &mut Vec<u8>) {
    match text.filter(|text| text.parse().is_ok_and(|n: i64| n.to_string() == *text)) {
        Some(number) => out.extend_from_slice(number.as_bytes()),
        None => drop(serde_json::to_writer(&mut *out, &text)),
    }
    out.push(b'\n');
}

/// A whole row exactly: a JSON list of each column's name and its text, from `first` on.
pub fn write_image(
    columns: &[&Column],
    row: &Row,
    first: usize,
    out: &mut Vec<u8>,
) -> Result<(), postgres::Error> {
    let pairs = (columns.iter().zip(first..))
        .map(|(column, n)| Ok((&column.name, row.try_get::<_, Option<&str>>(n)?)));
    let _ = serde_json::to_writer(out, &pairs.collect::<Result<Vec<_>, postgres::Error>>()?);
    Ok(())
}

pub fn parse_image(image: &[u8]) -> Result<Vec<(String, Option<String>)>, String> {
    serde_json::from_slice(image).map_err(|_| "its saved row is damaged".to_owned())
}
