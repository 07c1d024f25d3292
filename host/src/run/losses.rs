//! Counts losses by kind, so that one which names many places does not crowd out the others.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::report::{Loss, LossCount, SHOWN};

/// How many kinds are counted. The report file has the rest.
const MOST_KINDS: usize = 1000;

/// Losses of one step that differ only in their numbers are of one kind. Each kind is kept under
/// its step and its message with every number as `0`.
#[derive(Default)]
pub struct Losses(BTreeMap<(String, String), Kind>);

struct Kind {
    /// The [`pieces`] of its message, with `N` for each number that varies.
    pieces: Vec<String>,
    count: u64,
}

impl Losses {
    pub fn add(&mut self, Loss { step, message }: &Loss) {
        let wording = pieces(message).map(|piece| if is_number(piece) { "0" } else { piece });
        let key = (step.clone(), wording.collect());
        if let Some(kind) = self.0.get_mut(&key) {
            kind.count += 1;
            for (shown, piece) in kind.pieces.iter_mut().zip(pieces(message)) {
                if shown != piece {
                    "N".clone_into(shown);
                }
            }
        } else if self.0.len() < MOST_KINDS {
            let pieces = pieces(message).map(str::to_owned).collect();
            self.0.insert(key, Kind { pieces, count: 1 });
        }
    }

    pub fn commonest(self) -> Vec<LossCount> {
        let kinds = self.0.into_iter().map(|((step, _), kind)| LossCount {
            loss: Loss {
                step,
                message: kind.pieces.concat(),
            },
            count: kind.count,
        });
        let mut kinds: Vec<_> = kinds.collect();
        kinds.sort_by_key(|kind| Reverse(kind.count));
        kinds.truncate(SHOWN);
        kinds
    }
}

/// The numbers in a text, and what lies between them.
fn pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = rest.find(|c: char| c.is_ascii_digit() != is_number(rest));
        let (piece, after) = rest.split_at(end.unwrap_or(rest.len()));
        rest = after;
        (!piece.is_empty()).then_some(piece)
    })
}

fn is_number(piece: &str) -> bool {
    piece.starts_with(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_in_many_places_hides_no_rarer_one() {
        let cells = (0..3000).map(|n| ("a", format!("cell {}: not UTF-8", n / 2)));
        let others = [("a", "7 é"), ("b", "cell 1: not UTF-8")];
        let mut losses = Losses::default();
        for (step, message) in cells.chain(others.map(|(step, text)| (step, text.into()))) {
            let step = step.into();
            losses.add(&Loss { step, message });
        }
        let shown = |LossCount { loss, count }| format!("{count} {}: {}", loss.step, loss.message);
        assert_eq!(
            Vec::from_iter(losses.commonest().into_iter().map(shown)),
            [
                "3000 a: cell N: not UTF-8",
                "1 a: 7 é",
                "1 b: cell 1: not UTF-8"
            ]
        );
    }
}
