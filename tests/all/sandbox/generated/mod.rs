//! Guests that nobody wrote.

mod mutants;
mod neighbours;
mod smith;
