//! Lets stores off the same local share their marks.
//!
//! Within straight-line code, a store's mark can wait until the local or the flow of control
//! changes: only a trap can come between, and a trap ends the instance. One or two marks then
//! cover all the stores so far. And since a card stays dirty until the record ends, code that
//! can only be reached through those marks needs none for the same bytes.
//!
//! A mark covers its byte and the overhang before it. Two that are at most a card apart are in one
//! card or in adjacent ones, and so cover all between them too. No mark lies above every byte that
//! was really written, so one beyond the visible memory always means a write beyond it.

use std::collections::HashMap;

use wasmparser::{
    BlockType, ContType, FrameKind, FuncType, ModuleArity, Operator, RefType, SubType,
};

use super::layout::{CARD_BYTES, CARD_OVERHANG};

/// How far back to look for a mark that covers a store, which keeps rewriting linear.
const MOST_SEARCHED: usize = 32;

const CARD: i64 = CARD_BYTES as i64;
const OVERHANG: i64 = CARD_OVERHANG as i64;

/// What is known of an operand.
#[derive(Clone, Copy)]
pub enum Operand {
    Unknown,
    Constant(i32),
    /// The value that a local had after so many assignments, plus a constant.
    Local {
        local: u32,
        age: u32,
        plus: i64,
    },
}

/// The bytes from `first` to `last` past a local. Both ends have really been written.
#[derive(Clone, Copy)]
struct Span {
    local: u32,
    age: u32,
    first: i64,
    last: i64,
    /// The lowest address operand of its stores. A store's own offset never wraps around, so the
    /// bytes from here to `first` exist too, and may be marked.
    floor: i64,
}

/// The mark of the byte at `offset` past a local.
#[derive(Clone, Copy)]
pub struct Mark {
    pub local: u32,
    age: u32,
    pub offset: i64,
    /// That of the operator that it comes before.
    place: usize,
}

/// An enclosing block.
#[derive(Clone, Copy)]
enum Scope {
    /// A branch to it goes back, so its end is only reached from within.
    Loop,
    /// The place of the first operator so far that can jump to its end, or to its `else`.
    Forward(Option<usize>),
}

#[derive(Default)]
pub struct Neighbours {
    /// The top of the operand stack, as far as it is known.
    operands: Vec<Operand>,
    ages: HashMap<u32, u32>,
    /// Written, and not yet marked.
    pending: Vec<Span>,
    /// Marked on every path to here.
    marked: Vec<Mark>,
    scopes: Vec<Scope>,
    /// The place of the last assignment to each local.
    last_assigned: HashMap<u32, usize>,
    /// The place of the current operator.
    place: usize,
}

impl Neighbours {
    pub fn new(operators: &[Operator]) -> Self {
        let places = operators.iter().enumerate();
        Self {
            last_assigned: places
                .filter_map(|(place, op)| Some((assigned(op)?, place)))
                .collect(),
            ..Self::default()
        }
    }

    /// The operand that lies under `depth` others.
    pub fn operand(&self, depth: usize) -> Operand {
        let operand = self.operands.iter().rev().nth(depth);
        operand.copied().unwrap_or(Operand::Unknown)
    }

    /// Takes over the marking of `length` bytes at `offset` from an address, if it can.
    pub fn defer(&mut self, address: Operand, offset: u32, length: u32) -> bool {
        let Operand::Local { local, age, plus } = address else {
            return false;
        };
        if age != self.age(local) {
            return false;
        }
        let first = plus + i64::from(offset);
        let last = first + i64::from(length) - 1;
        let store = Span {
            local,
            age,
            first,
            last,
            floor: plus,
        };
        if self.marks_for(&store) == [None; 2] {
            return true;
        }
        let near = |span: &&mut Span| {
            (span.local, span.age) == (local, age)
                && span.last.max(last) - span.first.min(first) <= CARD
        };
        match self.pending.iter_mut().rev().take(MOST_SEARCHED).find(near) {
            Some(span) => {
                (span.first, span.last) = (span.first.min(first), span.last.max(last));
                span.floor = span.floor.min(plus);
            }
            None => self.pending.push(store),
        }
        true
    }

    /// The offsets that are still to be marked for a span to be covered: an upper and a lower one.
    fn marks_for(&self, span: &Span) -> [Option<i64>; 2] {
        let recent = self.marked.iter().rev().take(MOST_SEARCHED);
        let offsets = recent
            .filter(|mark| (mark.local, mark.age) == (span.local, span.age))
            .map(|mark| mark.offset);
        // A mark up to here covers the first byte.
        let reach = span.first + OVERHANG;
        let above = (offsets.clone())
            .filter(|offset| (span.last..=reach + CARD).contains(offset))
            .min();
        let upper = above.unwrap_or(span.last);
        let mut below = offsets.chain([upper]);
        let has_lower = below.any(|offset| (upper - CARD..=reach).contains(&offset));
        // As low as it may be, since the stores that follow tend to go down a stack frame.
        let lower = span.floor.max(upper - CARD);
        [
            above.is_none().then_some(upper),
            (!has_lower).then_some(lower),
        ]
    }

    /// The marks that must be made before this operator runs.
    pub fn due_before(&mut self, operator: &Operator) -> &[Mark] {
        let due: Vec<_> = match assigned(operator) {
            _ if self.pending.is_empty() => return &[],
            _ if arity(operator).is_none() || self.pending.len() > MOST_SEARCHED => {
                std::mem::take(&mut self.pending)
            }
            Some(local) => self
                .pending
                .extract_if(.., |span| span.local == local)
                .collect(),
            None => return &[],
        };
        let before = self.marked.len();
        for span in due {
            let offsets = self.marks_for(&span).into_iter().flatten();
            self.marked.extend(offsets.map(|offset| Mark {
                local: span.local,
                age: span.age,
                offset,
                place: self.place,
            }));
        }
        &self.marked[before..]
    }

    /// Follows one operator.
    pub fn step(&mut self, operator: &Operator) {
        if let Some(local) = assigned(operator) {
            *self.ages.entry(local).or_default() += 1;
        }
        let result = match (operator, self.operand(1), self.operand(0)) {
            (Operator::I32Const { value }, ..) => Operand::Constant(*value),
            (Operator::LocalGet { local_index } | Operator::LocalTee { local_index }, ..) => {
                Operand::Local {
                    local: *local_index,
                    age: self.age(*local_index),
                    plus: 0,
                }
            }
            (Operator::I32Add, Operand::Local { local, age, plus }, Operand::Constant(more)) => {
                let plus = plus + i64::from(more);
                Operand::Local { local, age, plus }
            }
            _ => Operand::Unknown,
        };
        let (taken, given) = arity(operator).unwrap_or((u32::MAX, 0));
        (self.operands).truncate(self.operands.len().saturating_sub(taken as usize));
        self.operands.extend((0..given).map(|_| result));
        self.follow_scopes(operator);
        self.place += 1;
    }

    fn follow_scopes(&mut self, operator: &Operator) {
        match operator {
            Operator::Block { .. } => self.scopes.push(Scope::Forward(None)),
            Operator::If { .. } => self.scopes.push(Scope::Forward(Some(self.place))),
            Operator::Loop { .. } => {
                // On a later turn of the loop, a local that is assigned further on has changed.
                // `marks_for` can come to see only these entries while within the loop.
                for mark in self.marked.iter().rev().take(MOST_SEARCHED) {
                    if self
                        .last_assigned
                        .get(&mark.local)
                        .is_some_and(|&last| last > self.place)
                    {
                        *self.ages.entry(mark.local).or_default() += 1;
                    }
                }
                self.scopes.push(Scope::Loop);
            }
            Operator::Br { relative_depth } | Operator::BrIf { relative_depth } => {
                self.branch(*relative_depth);
            }
            Operator::BrTable { targets } => {
                let depths = targets.targets().flatten().chain([targets.default()]);
                depths.for_each(|depth| self.branch(depth));
            }
            Operator::Else | Operator::End => {
                // A mark that was made before the first jump, and still holds, held at every jump.
                if let Some(&Scope::Forward(Some(jump))) = self.scopes.last() {
                    let kept = self.marked.partition_point(|mark| mark.place <= jump);
                    self.marked.truncate(kept);
                }
                self.scopes.pop_if(|_| matches!(operator, Operator::End));
            }
            _ => {}
        }
    }

    /// These and `if` are the only jumps within a function that [`super::REWINDABLE`] has.
    fn branch(&mut self, depth: u32) {
        if let Some(Scope::Forward(first)) = self.scopes.iter_mut().nth_back(depth as usize) {
            first.get_or_insert(self.place);
        }
    }

    fn age(&self, local: u32) -> u32 {
        self.ages.get(&local).copied().unwrap_or(0)
    }
}

fn assigned(operator: &Operator) -> Option<u32> {
    match operator {
        Operator::LocalSet { local_index } | Operator::LocalTee { local_index } => {
            Some(*local_index)
        }
        _ => None,
    }
}

/// How many operands it takes and gives. None for whatever ends straight-line code.
fn arity(operator: &Operator) -> Option<(u32, u32)> {
    use Operator::*;
    match operator {
        Block { .. } | Loop { .. } | If { .. } | Else | End | Unreachable => None,
        Br { .. } | BrIf { .. } | BrTable { .. } | Return => None,
        Call { .. } | CallIndirect { .. } | ReturnCall { .. } | ReturnCallIndirect { .. } => None,
        // A write beyond the visible memory must be in the log before growth hides it, or passes
        // a limit.
        MemoryGrow { .. } | TableGrow { .. } => None,
        _ => operator.operator_arity(&NoModule),
    }
}

/// Knows nothing, so that only operators of a fixed arity have one.
struct NoModule;

impl ModuleArity for NoModule {
    fn sub_type_at(&self, _: u32) -> Option<&SubType> {
        None
    }

    fn tag_type_arity(&self, _: u32) -> Option<(u32, u32)> {
        None
    }

    fn type_index_of_function(&self, _: u32) -> Option<u32> {
        None
    }

    fn func_type_of_cont_type(&self, _: &ContType) -> Option<&FuncType> {
        None
    }

    fn sub_type_of_ref_type(&self, _: &RefType) -> Option<&SubType> {
        None
    }

    fn control_stack_height(&self) -> u32 {
        0
    }

    fn label_block(&self, _: u32) -> Option<(BlockType, FrameKind)> {
        None
    }
}
