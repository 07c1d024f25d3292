//! Lets stores off the same local share their marks.
//!
//! Within straight-line code, a store's mark can wait until the local or the flow of control
//! changes: only a trap can come between, and a trap ends the instance. One or two marks then
//! cover all the stores so far. And since a card stays dirty until the record ends, code that
//! can only be reached through those marks needs none for the same bytes.

use std::collections::HashMap;

use wasmparser::{
    BlockType, ContType, FrameKind, FuncType, ModuleArity, Operator, RefType, SubType,
};

use super::layout::{CARD_BYTES, CARD_OVERHANG};

/// How far back to look for a mark that covers a store, which keeps rewriting linear.
const MOST_SEARCHED: usize = 32;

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
pub struct Span {
    pub local: u32,
    age: u32,
    pub first: i64,
    pub last: i64,
}

#[derive(Default)]
pub struct Neighbours {
    /// The top of the operand stack, as far as it is known.
    operands: Vec<Operand>,
    ages: HashMap<u32, u32>,
    /// Written, and not yet marked.
    pending: Vec<Span>,
    /// Marked on every path to here.
    marked: Vec<Span>,
    /// The length of `marked` at the start of each enclosing block.
    scopes: Vec<usize>,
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
        let same_base = |span: &Span| (span.local, span.age) == (local, age);
        let covers = |span: &Span| {
            let lowest = span.first.min(span.last - i64::from(CARD_OVERHANG));
            same_base(span) && lowest <= first && last <= span.last
        };
        if self.marked.iter().rev().take(MOST_SEARCHED).any(covers) {
            return true;
        }
        let near = |span: &&mut Span| {
            same_base(span) && span.last.max(last) - span.first.min(first) <= i64::from(CARD_BYTES)
        };
        match self.pending.iter_mut().rev().take(MOST_SEARCHED).find(near) {
            Some(span) => (span.first, span.last) = (span.first.min(first), span.last.max(last)),
            None => self.pending.push(Span {
                local,
                age,
                first,
                last,
            }),
        }
        true
    }

    /// The spans that must be marked before this operator runs.
    pub fn due_before(&mut self, operator: &Operator) -> Vec<Span> {
        let due: Vec<_> = match assigned(operator) {
            _ if self.pending.is_empty() => return Vec::new(),
            _ if arity(operator).is_none() || self.pending.len() > MOST_SEARCHED => {
                self.pending.drain(..).collect()
            }
            Some(local) => self
                .pending
                .extract_if(.., |span| span.local == local)
                .collect(),
            None => return Vec::new(),
        };
        self.marked.extend(&due);
        due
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
            Operator::Block { .. } | Operator::If { .. } => self.scopes.push(self.marked.len()),
            Operator::Loop { .. } => {
                // On a later turn of the loop, a local that is assigned further on has changed.
                // `defer` can come to see only these entries while within the loop.
                for span in self.marked.iter().rev().take(MOST_SEARCHED) {
                    if self
                        .last_assigned
                        .get(&span.local)
                        .is_some_and(|&last| last > self.place)
                    {
                        *self.ages.entry(span.local).or_default() += 1;
                    }
                }
                self.scopes.push(self.marked.len());
            }
            Operator::Else => self
                .marked
                .truncate(self.scopes.last().copied().unwrap_or(0)),
            Operator::End => self.marked.truncate(self.scopes.pop().unwrap_or(0)),
            _ => {}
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
