//! The key and value types that a table may have, behind one interface of bytes.

use std::marker::PhantomData;
use std::ops::Bound;

use redb::{
    Error, Key, ReadTransaction, ReadableTable, Table, TableDefinition, TypeName, Value,
    WriteTransaction,
};

use crate::store::{Batch, Record};
use crate::text::hex;

/// Fewer neighbours than this are quicker to write one by one.
const LONG_RUN: usize = 16;

/// A redb key type that can name a record: bytes, a string or an integer.
pub trait RedbKey: Key + 'static {
    /// What steps and reports call the record. No two keys may have the same name.
    fn name(key: Self::SelfType<'_>) -> String;
}

/// A redb value type that can hold a record: bytes or a string.
pub trait RedbValue: Value + 'static {
    /// The record in a value.
    fn record<'v>(value: &'v Self::SelfType<'_>) -> &'v [u8];

    /// The value for a record, if this type can hold it.
    fn holding(record: &[u8]) -> Option<Self::SelfType<'_>>;
}

impl RedbKey for &'static [u8] {
    fn name(key: &[u8]) -> String {
        hex(key)
    }
}

macro_rules! printed_keys {
    ($($type:ty),*) => {$(
        impl RedbKey for $type {
            fn name(key: Self::SelfType<'_>) -> String {
                key.to_string()
            }
        }
    )*};
}

printed_keys!(
    &'static str,
    String,
    u8,
    u16,
    u32,
    u64,
    u128,
    i8,
    i16,
    i32,
    i64,
    i128
);

macro_rules! values {
    ($($type:ty: $holding:expr),*) => {$(
        impl RedbValue for $type {
            fn record<'v>(value: &'v Self::SelfType<'_>) -> &'v [u8] {
                value.as_ref()
            }

            fn holding(record: &[u8]) -> Option<Self::SelfType<'_>> {
                Some(record).and_then($holding)
            }
        }
    )*};
}

values! {
    &'static [u8]: Some,
    Vec<u8>: |record| Some(record.to_vec()),
    &'static str: |record| str::from_utf8(record).ok(),
    String: |record| str::from_utf8(record).ok().map(str::to_owned)
}

/// A stored key, and the record to put there, or none to remove it.
pub type Edit<'a> = (&'a [u8], Option<&'a [u8]>);

/// A table's types. Keys come and go as redb stores them.
pub trait Types {
    fn names(&self) -> [TypeName; 2];

    fn can_hold(&self, record: &[u8]) -> bool;

    /// Fills the batch from after the `last` key, and moves that on.
    fn read(
        &self,
        snapshot: &ReadTransaction,
        table: &str,
        last: &mut Option<Vec<u8>>,
        batch: &mut Batch,
    ) -> Result<(), Error>;

    fn get(
        &self,
        writer: &WriteTransaction,
        table: &str,
        key: &[u8],
    ) -> Result<Option<Vec<u8>>, Error>;

    /// Every record must be one that it [can hold](Types::can_hold).
    fn write(&self, writer: &WriteTransaction, table: &str, edits: &[Edit]) -> Result<(), Error>;
}

struct Pair<K, V>(PhantomData<(K, V)>);

pub fn of<K: RedbKey, V: RedbValue>() -> &'static dyn Types {
    &Pair::<K, V>(PhantomData)
}

/// The types with these names. Each pair is compiled separately, so rare keys are left out.
pub fn named(key: &TypeName, value: &TypeName) -> Option<&'static dyn Types> {
    fn with<K: RedbKey>() -> [&'static dyn Types; 4] {
        [
            of::<K, &[u8]>(),
            of::<K, Vec<u8>>(),
            of::<K, &str>(),
            of::<K, String>(),
        ]
    }
    let keys = [
        with::<&[u8]>(),
        with::<&str>(),
        with::<String>(),
        with::<u32>(),
        with::<u64>(),
        with::<u128>(),
        with::<i32>(),
        with::<i64>(),
    ];
    let wanted = [key.clone(), value.clone()];
    (keys.into_iter().flatten()).find(|types| types.names() == wanted)
}

impl<K: RedbKey, V: RedbValue> Types for Pair<K, V> {
    fn names(&self) -> [TypeName; 2] {
        [K::type_name(), V::type_name()]
    }

    fn can_hold(&self, record: &[u8]) -> bool {
        V::holding(record).is_some()
    }

    fn read(
        &self,
        snapshot: &ReadTransaction,
        table: &str,
        last: &mut Option<Vec<u8>>,
        batch: &mut Batch,
    ) -> Result<(), Error> {
        let table = snapshot.open_table(TableDefinition::<K, V>::new(table))?;
        let previous = last.clone();
        let start = match &previous {
            Some(key) => Bound::Excluded(K::from_bytes(key)),
            None => Bound::Unbounded,
        };
        let mut entries = table.range((start, Bound::Unbounded))?;
        while !batch.is_full()
            && let Some((key, value)) = entries.next().transpose()?
        {
            let address = last.get_or_insert_default();
            K::as_bytes(&key.value()).as_ref().clone_into(address);
            batch.push(Record {
                key: &K::name(key.value()),
                body: V::record(&value.value()),
                address,
                tag: 0,
            });
        }
        Ok(())
    }

    fn get(
        &self,
        writer: &WriteTransaction,
        table: &str,
        key: &[u8],
    ) -> Result<Option<Vec<u8>>, Error> {
        let table = writer.open_table(TableDefinition::<K, V>::new(table))?;
        let value = table.get(K::from_bytes(key))?;
        Ok(value.map(|value| V::record(&value.value()).to_vec()))
    }

    fn write(
        &self,
        writer: &WriteTransaction,
        table: &str,
        mut edits: &[Edit],
    ) -> Result<(), Error> {
        let mut table = writer.open_table(TableDefinition::<K, V>::new(table))?;
        while let Some(run) = edits.split_off(..neighbours(&table, edits)?.max(1)) {
            if run.len() >= LONG_RUN {
                rewrite(&mut table, run)?;
                continue;
            }
            for &(key, record) in run {
                match record {
                    Some(record) => table.insert(K::from_bytes(key), value::<V>(record)?)?,
                    None => table.remove(K::from_bytes(key))?,
                };
            }
        }
        Ok(())
    }
}

/// How many of the first edits are to entries that follow one another in the table.
fn neighbours<K: RedbKey, V: RedbValue>(
    table: &Table<K, V>,
    edits: &[Edit],
) -> Result<usize, Error> {
    let Some((first, _)) = edits.first() else {
        return Ok(0);
    };
    let mut count = 0;
    for (entry, (key, _)) in table.range(K::from_bytes(first)..)?.zip(edits) {
        if K::as_bytes(&entry?.0.value()).as_ref() != *key {
            break;
        }
        count += 1;
    }
    Ok(count)
}

/// Replaces neighbours all at once, which fills their pages. One by one, records that grow would
/// split every page in two, and so double the time, the file and redb's list of written pages.
fn rewrite<K: RedbKey, V: RedbValue>(table: &mut Table<K, V>, run: &[Edit]) -> Result<(), Error> {
    let key = |place: usize| K::from_bytes(run[place].0);
    table.retain_in(key(0)..=key(run.len() - 1), |_, _| false)?;
    let mut cursor = table.lower_bound_mut(Bound::Included(key(0)))?;
    for &(key, record) in run {
        if let Some(record) = record {
            cursor.insert_before(K::from_bytes(key), value::<V>(record)?)?;
        }
    }
    Ok(cursor.close()?)
}

fn value<V: RedbValue>(record: &[u8]) -> Result<V::SelfType<'_>, Error> {
    V::holding(record).ok_or_else(|| Error::Corrupted("a record is not UTF-8".into()))
}
