//! The ways to say which value is meant.

use std::borrow::Cow;
use std::fmt;

/// One level of a [`Path`]. It displays as part of a JSON Pointer, with its slash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'k> {
    /// A member of an object. In an array, digits are an index and `-` is the end.
    Name(&'k str),
    /// An item of an array.
    Index(usize),
}

impl Key<'_> {
    /// The index that this key means in an array of `len` items.
    pub(super) fn index(self, len: usize) -> Option<usize> {
        match self {
            Key::Index(index) => Some(index),
            Key::Name("-") => Some(len),
            Key::Name("0") => Some(0),
            Key::Name(name) if name.starts_with(['0', '+']) => None,
            Key::Name(name) => name.parse().ok(),
        }
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::Name(name) => write!(f, "/{}", name.replace('~', "~0").replace('/', "~1")),
            Key::Index(index) => write!(f, "/{index}"),
        }
    }
}

/// The way from a value to one inside it.
///
/// | Path | Means |
/// | --- | --- |
/// | `"health"` | One member. The name is taken literally, slashes and dots included |
/// | `3` | One item |
/// | `["position", "x"]`, `("cells", 3, "source")` | Several levels |
/// | `&pointer` | A [`Pointer`](super::Pointer) |
pub trait Path {
    /// How many keys there are.
    fn depth(&self) -> usize;

    /// The key at a `level` below [`depth`](Self::depth).
    fn key(&self, level: usize) -> Key<'_>;
}

macro_rules! single_key {
    ($($type:ty: |$this:ident| $key:expr;)*) => {$(
        impl Path for $type {
            fn depth(&self) -> usize {
                1
            }

            fn key(&self, _level: usize) -> Key<'_> {
                let $this = self;
                $key
            }
        }
    )*};
}

single_key! {
    str: |name| Key::Name(name);
    String: |name| Key::Name(name);
    Cow<'_, str>: |name| Key::Name(name);
    usize: |index| Key::Index(*index);
    Key<'_>: |key| *key;
}

macro_rules! list_of_keys {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<$($generics)*> Path for $type {
            fn depth(&self) -> usize {
                self.len()
            }

            fn key(&self, level: usize) -> Key<'_> {
                self[level].key(0)
            }
        }
    )*};
}

list_of_keys! {
    [const N: usize] [&str; N];
    [] [&str];
    [] [Key<'_>];
}

macro_rules! joined_paths {
    ($(($($part:ident $field:tt),*; $last:ident $last_field:tt))*) => {$(
        impl<$($part: Path,)* $last: Path> Path for ($($part,)* $last) {
            fn depth(&self) -> usize {
                $(self.$field.depth() +)* self.$last_field.depth()
            }

            fn key(&self, mut level: usize) -> Key<'_> {
                $(
                    if level < self.$field.depth() {
                        return self.$field.key(level);
                    }
                    level -= self.$field.depth();
                )*
                self.$last_field.key(level)
            }
        }
    )*};
}

joined_paths! {
    (A 0; B 1)
    (A 0, B 1; C 2)
    (A 0, B 1, C 2; D 3)
}

impl<P: Path + ?Sized> Path for &P {
    fn depth(&self) -> usize {
        (**self).depth()
    }

    fn key(&self, level: usize) -> Key<'_> {
        (**self).key(level)
    }
}
