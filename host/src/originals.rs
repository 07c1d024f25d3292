//! The file that makes a rollback possible: a digest of every record as a run left it, and, for
//! stores that do not keep whole files, what each record was before.
//!
//! `docs/formats.md` describes the bytes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::thread::{self, JoinHandle};

use cap_std::fs::Dir;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::batch::{Change, Changes};
use crate::error::{Cannot, Error, Result};
use crate::history::{FORMAT, check_format, damaged};
use crate::os;
use crate::store::{Store, Vault};

const MAGIC: &[u8; 12] = b"upcaster-org";
const FILE_HEADER: u64 = MAGIC.len() as u64 + 4;
/// The size of the entries, the size of what is stored, and its checksum.
const BLOCK_HEADER: usize = 24;
/// The fate, the tag, the digest, and the lengths of the key and the body.
const ENTRY_HEADER: usize = 18;
/// LZ4 cannot expand a byte to more than this.
const MOST_EXPANSION: u64 = 255;
/// How much goes to a vault at one time.
const PIECE: u64 = 1 << 20;
const KEEP: &str = "keep the originals";

pub fn digest(record: &[u8]) -> u64 {
    xxh3_64(record)
}

/// What a run did with one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Unchanged = 0,
    Changed = 1,
    /// The body is what the store needs to put the record back.
    Dropped = 2,
    /// There was a place and no record in it.
    Skipped = 3,
}

#[derive(Clone, Copy)]
pub struct Original<'a> {
    pub fate: Fate,
    pub key: &'a [u8],
    pub digest: u64,
    pub tag: u8,
    pub body: &'a [u8],
}

impl Original<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let mut header = [0; ENTRY_HEADER];
        header[..2].copy_from_slice(&[self.fate as u8, self.tag]);
        header[2..10].copy_from_slice(&self.digest.to_le_bytes());
        header[10..14].copy_from_slice(&(self.key.len() as u32).to_le_bytes());
        header[14..].copy_from_slice(&(self.body.len() as u32).to_le_bytes());
        out.extend_from_slice(&header);
        out.extend_from_slice(self.key);
        out.extend_from_slice(self.body);
    }

    fn absent<'a>(fate: Fate, key: &'a str, body: &'a str) -> Original<'a> {
        Original {
            fate,
            key: key.as_bytes(),
            digest: 0,
            tag: 0,
            body: body.as_bytes(),
        }
    }

    /// The first entry, and what follows it.
    fn decode(mut bytes: &[u8]) -> Option<(Original<'_>, &[u8])> {
        let header = bytes.split_off(..ENTRY_HEADER)?;
        let fates = [Fate::Unchanged, Fate::Changed, Fate::Dropped, Fate::Skipped];
        let original = Original {
            fate: *fates.get(usize::from(header[0]))?,
            tag: header[1],
            digest: number(&header[2..10]),
            key: bytes.split_off(..number(&header[10..14]) as usize)?,
            body: bytes.split_off(..number(&header[14..]) as usize)?,
        };
        Some((original, bytes))
    }
}

/// Up to eight little-endian bytes.
fn number(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

/// Entries, compressed and ready to append. Workers make these, off the store's thread.
pub struct Block(Vec<u8>);

impl Block {
    /// `entries` is a buffer to reuse.
    pub fn of_changes(changes: &Changes, with_bodies: bool, entries: &mut Vec<u8>) -> Self {
        entries.clear();
        for key in changes.skipped() {
            Original::absent(Fate::Skipped, key, "").encode(entries);
        }
        for (record, change) in changes.iter() {
            let (fate, new, body): (_, _, &[u8]) = match change {
                Change::Keep => (Fate::Unchanged, record.body, b""),
                Change::Replace { body, .. } if with_bodies => (Fate::Changed, body, record.body),
                Change::Replace { body, .. } => (Fate::Changed, body, b""),
                Change::Drop => continue,
            };
            let original = Original {
                fate,
                key: record.key.as_bytes(),
                digest: digest(new),
                tag: record.tag,
                body,
            };
            original.encode(entries);
        }
        Self::compress(entries)
    }

    pub fn of<'a>(originals: impl Iterator<Item = Original<'a>>) -> Self {
        let mut entries = Vec::new();
        originals.for_each(|original| original.encode(&mut entries));
        Self::compress(&entries)
    }

    /// Like [`Block::of_changes`], for only the records that are replaced.
    pub fn of_replaced(changes: &Changes) -> Self {
        let mut entries = Vec::new();
        for (record, change) in changes.iter() {
            if let Change::Replace { body, .. } = change {
                let original = Original {
                    fate: Fate::Changed,
                    key: record.key.as_bytes(),
                    digest: digest(body),
                    tag: record.tag,
                    body: record.body,
                };
                original.encode(&mut entries);
            }
        }
        Self::compress(&entries)
    }

    /// From what the store said of each place that it dropped.
    pub fn of_dropped(changes: &Changes, remains: &[(usize, String)]) -> Self {
        let mut entries = Vec::new();
        for (place, remains) in remains {
            let key = changes.record(*place).key;
            Original::absent(Fate::Dropped, key, remains).encode(&mut entries);
        }
        Self::compress(&entries)
    }

    fn compress(entries: &[u8]) -> Self {
        match entries {
            [] => Self(Vec::new()),
            _ => Self::frame(entries.len() as u64, &lz4_flex::block::compress(entries)),
        }
    }

    fn frame(size: u64, stored: &[u8]) -> Self {
        let header = [size, stored.len() as u64, xxh3_64_with_seed(stored, size)];
        Self([header.map(u64::to_le_bytes).as_flattened(), stored].concat())
    }
}

/// Where a [`Writer`]'s file belongs.
enum Place {
    Folder(InFolder),
    /// Its name there, and how much has gone. The file has the rest.
    Vault(String, u64),
    Nowhere,
}

/// Removes its file unless it is wanted.
struct InFolder {
    folder: Dir,
    name: String,
    /// Whether a commit may refer to it.
    is_wanted: bool,
    syncer: Syncer,
}

impl Drop for InFolder {
    fn drop(&mut self) {
        if !self.is_wanted {
            let _ = self.folder.remove_file(&self.name);
        }
    }
}

/// Syncs a file on another thread while it is written. A sync empties the disk's own cache, of
/// other files' data too, so a commit's syncs then have little left to wait for.
#[derive(Default)]
struct Syncer(Option<JoinHandle<io::Result<()>>>);

impl Syncer {
    /// Does nothing while the last sync goes on.
    fn start(&mut self, file: &File) -> io::Result<()> {
        if self.0.as_ref().is_none_or(JoinHandle::is_finished) {
            self.wait()?;
            let file = file.try_clone()?;
            self.0 = Some(thread::Builder::new().spawn(move || file.sync_data())?);
        }
        Ok(())
    }

    /// The system reports a failed write to only one sync of each opening of a file.
    fn wait(&mut self) -> io::Result<()> {
        let result = self.0.take().map_or(Ok(Ok(())), JoinHandle::join);
        result.unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
    }
}

pub struct Writer {
    place: Place,
    file: File,
    size: u64,
}

impl Writer {
    pub fn create(folder: Dir, name: String) -> Result<Self> {
        let file = os::create_private_file(&folder, &name).cannot(KEEP)?;
        let place = InFolder {
            folder,
            name,
            is_wanted: false,
            syncer: Syncer::default(),
        };
        Self::begin(Place::Folder(place), file)
    }

    /// A temporary file that nothing but [`Writer::read_back`] can reach.
    pub fn nameless() -> Result<Self> {
        let file = tempfile::tempfile().cannot("create a temporary file")?;
        Self::begin(Place::Nowhere, file)
    }

    pub fn for_vault(name: String) -> Result<Self> {
        Ok(Self {
            place: Place::Vault(name, 0),
            ..Self::nameless()?
        })
    }

    fn begin(place: Place, file: File) -> Result<Self> {
        let mut writer = Self {
            place,
            file,
            size: 0,
        };
        writer.append(&Block([&MAGIC[..], &FORMAT.to_le_bytes()].concat()))?;
        Ok(writer)
    }

    pub fn append(&mut self, block: &Block) -> Result<()> {
        self.file.write_all(&block.0).cannot(KEEP)?;
        if let Place::Folder(place) = &mut self.place
            && os::is_time_to_write(self.size, block.0.len())
        {
            place.syncer.start(&self.file).cannot(KEEP)?;
        }
        self.size += block.0.len() as u64;
        Ok(())
    }

    /// Keeps what waits for a vault small. It cannot be read back afterwards.
    pub fn spill(&mut self, store: &mut dyn Store) -> Result<()> {
        match self.place {
            Place::Vault(_, gone) if self.size - gone >= PIECE => self.sync(store),
            _ => Ok(()),
        }
    }

    /// Reads what has been appended. A nameless file can only be finished afterwards.
    pub fn read_back(&self) -> Result<Reader> {
        let file = match &self.place {
            Place::Folder(place) => place.folder.open(&place.name).map(|file| file.into_std()),
            _ => self.file.try_clone(),
        };
        Ok(Reader::new(file.cannot("read the originals")?)?.ending_at(Some(self.size)))
    }

    /// Ends the file with a block that gives its own position, so that no block can go missing
    /// unseen, and makes it durable.
    pub fn finish(&mut self, store: &mut dyn Store) -> Result<()> {
        self.file.seek(SeekFrom::End(0)).cannot(KEEP)?;
        self.append(&Block::frame(0, &self.size.to_le_bytes()))?;
        self.sync(store)
    }

    /// For a run that commits as it goes. Returns the size, which stands in for the last block.
    pub fn sync_so_far(&mut self, store: &mut dyn Store) -> Result<u64> {
        self.sync(store)?;
        self.persist();
        Ok(self.size)
    }

    fn sync(&mut self, store: &mut dyn Store) -> Result<()> {
        match (&mut self.place, store.vault()) {
            (Place::Vault(name, gone), Some(vault)) => {
                deposit(vault, name, &self.file)?;
                *gone = self.size;
                (self.file.set_len(0).and_then(|()| self.file.rewind())).cannot(KEEP)
            }
            (Place::Folder(place), _) => {
                (place.syncer.wait().and_then(|()| self.file.sync_all())).cannot(KEEP)?;
                match place.is_wanted {
                    true => Ok(()),
                    false => os::sync_folder(&place.folder, "").cannot(KEEP),
                }
            }
            _ => Ok(()),
        }
    }

    /// Called when a commit may come to refer to the file.
    pub fn persist(&mut self) {
        if let Place::Folder(place) = &mut self.place {
            place.is_wanted = true;
        }
    }
}

/// Appends a whole file to one in a vault.
pub fn deposit(vault: &mut dyn Vault, name: &str, mut file: &File) -> Result<()> {
    let (action, mut piece) = ("read a temporary file", Vec::new());
    file.rewind().cannot(action)?;
    while (file.take(2 * PIECE).read_to_end(&mut piece)).cannot(action)? > 0 {
        vault.append(name, &piece)?;
        piece.clear();
    }
    Ok(())
}

/// Where an entry is: the position of its block in the file, and its own within the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(u64, usize);

impl Position {
    pub const FIRST: Self = Self::of_block(FILE_HEADER);

    pub const fn of_block(offset: u64) -> Self {
        Self(offset, 0)
    }
}

pub struct Reader<F = File> {
    file: F,
    size: u64,
    /// Where the entries end, in a file that has no last block.
    end: Option<u64>,
    /// Where in the file the block in `entries` lies.
    loaded: Range<u64>,
    entries: Vec<u8>,
    stored: Vec<u8>,
}

fn unreadable(cause: &str) -> Error {
    damaged("the file of originals", cause)
}

impl<F: Read + Seek> Reader<F> {
    pub fn new(mut file: F) -> Result<Self> {
        let size = file.seek(SeekFrom::End(0)).cannot("read the originals")?;
        let mut reader = Self {
            file,
            size,
            end: None,
            loaded: 0..0,
            entries: Vec::new(),
            stored: Vec::new(),
        };
        let format = reader.fetch(0, FILE_HEADER)?.strip_prefix(MAGIC);
        let format = format.ok_or_else(|| unreadable("it does not begin as one"))?;
        check_format(number(format) as u32, "the file of originals")?;
        Ok(reader)
    }

    /// Takes the size that [`Writer::sync_so_far`] gave.
    pub fn ending_at(self, end: Option<u64>) -> Self {
        Self { end, ..self }
    }

    /// The entry at a position and the position of the next, or nothing at the end.
    pub fn get(
        &mut self,
        Position(block, offset): Position,
    ) -> Result<Option<(Original<'_>, Position)>> {
        if self.end == Some(block) {
            return Ok(None);
        }
        if self.loaded.start != block {
            self.load(block)?;
        }
        if self.entries.is_empty() {
            return Ok(None);
        }
        let entry = self.entries.get(offset..).and_then(Original::decode);
        let (original, rest) = entry.ok_or_else(|| unreadable("an entry is cut short"))?;
        let next = match rest {
            [] => Position(self.loaded.end, 0),
            _ => Position(block, self.entries.len() - rest.len()),
        };
        Ok(Some((original, next)))
    }

    fn load(&mut self, block: u64) -> Result<()> {
        self.loaded = 0..0;
        let header = self.fetch(block, BLOCK_HEADER as u64)?;
        let [size, stored, checksum] = [0, 8, 16].map(|at| number(&header[at..at + 8]));
        let start = block + BLOCK_HEADER as u64;
        let intact = xxh3_64_with_seed(self.fetch(start, stored)?, size) == checksum;
        if !intact || size > stored.saturating_mul(MOST_EXPANSION) {
            return Err(unreadable("a checksum is wrong"));
        }
        self.entries.resize(size as usize, 0);
        let whole = match size {
            0 => self.stored == block.to_le_bytes(),
            _ => {
                lz4_flex::block::decompress_into(&self.stored, &mut self.entries).ok()
                    == Some(size as usize)
            }
        };
        if !whole {
            return Err(unreadable("a part is missing"));
        }
        self.loaded = block..start + stored;
        Ok(())
    }

    fn fetch(&mut self, start: u64, length: u64) -> Result<&[u8]> {
        if start.saturating_add(length) > self.size {
            return Err(unreadable("it is cut short"));
        }
        self.stored.resize(length as usize, 0);
        let read: io::Result<_> = (self.file.seek(SeekFrom::Start(start)))
            .and_then(|_| self.file.read_exact(&mut self.stored));
        read.cannot("read the originals")?;
        Ok(&self.stored)
    }
}
