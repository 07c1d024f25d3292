//! One module for each kind of step. Its `run` carries a record's bytes through the author's
//! function, and is compiled for that function alone.

#![allow(missing_docs, reason = "public only for `plugin!`")]

pub mod bytes;
pub mod document;
pub mod plain;
pub mod typed;

use crate::{Call, Result};

/// A function with or without the `&mut Call` argument. `Shape` only tells the two apart.
#[diagnostic::on_unimplemented(
    message = "this function does not have the signature of its kind of step",
    note = "a step takes the record and optionally `&mut Call`, and returns `upcaster_sdk::Result`"
)]
pub trait Function<Old, Returned, Shape> {
    fn call(self, old: Old, call: &mut Call<'_>) -> Result<Returned>;
}

pub struct RecordOnly;
pub struct WithCall;

impl<F, Old, Returned> Function<Old, Returned, RecordOnly> for F
where
    F: FnOnce(Old) -> Result<Returned>,
{
    #[inline(always)]
    fn call(self, old: Old, _: &mut Call<'_>) -> Result<Returned> {
        self(old)
    }
}

impl<F, Old, Returned> Function<Old, Returned, WithCall> for F
where
    F: FnOnce(Old, &mut Call<'_>) -> Result<Returned>,
{
    #[inline(always)]
    fn call(self, old: Old, call: &mut Call<'_>) -> Result<Returned> {
        self(old, call)
    }
}

/// Defines `Returned`: a `New` with the given bound, or an `Outcome` of one.
macro_rules! returned {
    ($($bound:tt)*) => {
        pub trait Returned {
            type New: $($bound)*;

            fn into_outcome(self) -> Outcome<Self::New>;
        }

        impl<New: $($bound)*> Returned for New {
            type New = New;

            #[inline(always)]
            fn into_outcome(self) -> Outcome<New> {
                Outcome::Replaced(self)
            }
        }

        impl<New: $($bound)*> Returned for Outcome<New> {
            type New = New;

            #[inline(always)]
            fn into_outcome(self) -> Self {
                self
            }
        }
    };
}
use returned;
