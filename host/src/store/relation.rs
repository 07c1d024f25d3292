//! What a table in a SQL database can do beyond what every store does.

use super::{Batch, Record};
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

    /// An image's body as [`Store::reinsert`](super::Store::reinsert) takes it.
    fn remains(&self, image: &[u8]) -> String;
}
