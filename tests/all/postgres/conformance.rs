//! The suite that every store passes.

use upcaster::store::Store;
use upcaster::store::conformance::{Fixture, check};

use super::Database;

struct Table<'a>(&'a Database);

impl Fixture for Table<'_> {
    fn open(&self) -> Box<dyn Store + '_> {
        Box::new(self.0.store())
    }

    fn add(&self, records: &[String]) {
        let values = records.join("'), ('");
        self.0
            .sql(&format!("INSERT INTO t (doc) VALUES ('{values}')"));
    }

    fn edit(&self, old: &str, new: Option<&str>) {
        self.0.sql(&match new {
            Some(new) => format!("UPDATE t SET doc = '{new}' WHERE doc = '{old}'"),
            None => format!("DELETE FROM t WHERE doc = '{old}'"),
        });
    }

    fn records(&self) -> Vec<String> {
        self.0.docs()
    }
}

#[test]
fn a_partitioned_table_with_a_composite_key() {
    let database = Database::new("", "");
    check(|| {
        database.reset(
            "CREATE TABLE t (zone text DEFAULT 'a', id serial, doc text, PRIMARY KEY (zone, id))
               PARTITION BY HASH (id);
             CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
             CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
        );
        Table(&database)
    });
}
