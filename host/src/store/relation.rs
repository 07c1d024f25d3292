//! What a table in a SQL database can do beyond what every store does.

use super::{Batch, Record, Store};
use crate::error::Result;

/// A store that is a table.
///
/// Its records need not say all that its rows hold, so a rollback works with *images*. An image
/// is a [`Record`] with the row's key, whose body is the whole row exactly, in any form. The first
/// [`tag`](Record::tag) bytes of the body are kept, but are no part of the row's content.
pub trait Relation {
    /// Whether its records are whole rows, and not the values of one column.
    fn records_are_rows(&self) -> bool;

    /// Adds the image of each record's row, as it is now.
    fn images_of(&mut self, records: &[Record], batch: &mut Batch) -> Result<()>;

    /// Whether `read` and `write` are to deal in images. Reading starts again from the first row.
    fn show_images(&mut self, images: bool) -> Result<()>;

    /// An image's body as [`Store::reinsert`] takes it.
    fn remains(&self, image: &[u8]) -> String;

    /// Comes before all else in a run with SQL steps. `undoable` says whether it is to have a way back.
    fn begin_sql(&mut self, undoable: bool) -> Result<()>;

    /// Follows the last step of such a run. If it is undoable, does as [`Relation::undo_sql`] would
    /// and discards that, and refuses the run unless the database came back whole.
    fn end_sql(&mut self, restore: Option<Restore>) -> Result<()>;

    /// The other tables that undoing the run with this number would change, and that have been
    /// written since. Each of their rows goes to `save`, with its table's name.
    fn written_since(&mut self, number: u64, save: Option<SaveRow>) -> Result<Vec<String>>;

    /// Runs the `undo_sql` of the run with this number, last first, and then calls `restore`.
    fn undo_sql(&mut self, number: u64, restore: Restore) -> Result<()>;
}

/// Puts a store's rows back, once its table has its old shape.
pub type Restore<'a> = &'a mut dyn FnMut(&mut dyn Store) -> Result<()>;

/// Takes a name, and a row as [`Relation::remains`] gives it.
pub type SaveRow<'a> = &'a mut dyn FnMut(&str, &str) -> Result<()>;
