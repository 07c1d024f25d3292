//! Rewrites one function so that it records what it changes.

use wasm_encoder::reencode::Reencode;
use wasm_encoder::{
    BlockType, BranchHint, Function, Instruction, InstructionSink, MemArg, MemArgTarget,
};
use wasmparser::{FunctionBody, Operator, ValType};

use super::Unsupported;
use super::effect::{Effect, effect};
use super::layout::{CARD_BYTES, CARD_OVERHANG, CARD_SHIFT, marks};
use super::module::Renumber;
use super::neighbours::{Neighbours, Operand};
use super::switch::Labels;

const MARKS_MEMORY: u32 = 0;
pub const GUEST_MEMORY: u32 = 1;

/// The first functions of every rewritten module are these of the bookkeeping instance.
/// Each takes two `i32`s, and some return one.
pub const HELPERS: [(&str, bool); 3] =
    [("mark_range", false), ("shortfall", true), ("grown", true)];
const MARK_RANGE: u32 = 0;
const SHORTFALL: u32 = 1;
const GROWN: u32 = 2;

/// The locals that are added to each function: an address, a length, and one of each type.
const SCRATCH: [ValType; 7] = {
    use ValType::{F32, F64, I32, I64, V128};
    [I32, I32, I32, I64, F32, F64, V128]
};

/// A function being written.
pub struct Body {
    pub code: Function,
    /// The branches that are seldom taken.
    pub hints: Vec<BranchHint>,
    address: u32,
    length: u32,
}

pub fn instrument(
    renumber: &mut Renumber,
    old: &FunctionBody,
    parameters: u32,
) -> Result<Body, Unsupported> {
    let locals = old.get_locals_reader()?.into_iter();
    let mut body = Body::new(parameters, locals.collect::<Result<_, _>>()?)?;
    let operators = old.get_operators_reader()?.into_iter();
    let operators = operators.collect::<Result<Vec<_>, _>>()?;
    let (mut neighbours, mut labels) = (Neighbours::new(&operators), Labels::default());
    for operator in operators {
        for mark in neighbours.due_before(&operator) {
            body.mark(mark.local, mark.offset);
        }
        let is_written = match &operator {
            Operator::BrTable { targets } => {
                labels.compare(targets, body.address, &mut body.code.instructions())?
            }
            _ => false,
        };
        if !is_written {
            let effect = effect(&operator, &renumber.shape.globals);
            let instruction = renumber.instruction(operator.clone())?;
            body.emit(
                &instruction,
                effect,
                &mut neighbours,
                renumber.copy_function(),
            );
        }
        labels.step(&operator);
        neighbours.step(&operator);
    }
    Ok(body)
}

/// A function that taints the instance and then calls `function`.
pub fn tainting_wrapper(function: u32, parameters: u32) -> Result<Body, Unsupported> {
    let mut body = Body::new(parameters, Vec::new())?;
    let mut code = body.code.instructions();
    taint(&mut code);
    for parameter in 0..parameters {
        code.local_get(parameter);
    }
    code.call(function).end();
    Ok(body)
}

/// `memory.copy` as a function. The instruction calls into the host, and most copies are short
/// enough for a few loads and stores from each end.
pub fn copy_function() -> Result<Body, Unsupported> {
    type Access = fn(MemArg) -> Instruction<'static>;
    // How many bytes are copied from each end, in pieces of what width. The commonest come first.
    let vectors = |size| {
        (
            size,
            16,
            Instruction::V128Load as Access,
            Instruction::V128Store as Access,
        )
    };
    let sizes: [(i32, u64, Access, Access); 7] = [
        (8, 8, Instruction::I64Load, Instruction::I64Store),
        (4, 4, Instruction::I32Load, Instruction::I32Store),
        vectors(16),
        (2, 2, Instruction::I32Load16U, Instruction::I32Store16),
        (1, 1, Instruction::I32Load8U, Instruction::I32Store8),
        vectors(32),
        vectors(CARD_BYTES as i32 / 2),
    ];
    let (to, from, length) = (0, 1, 2);
    let bytes = |offset| MemArg {
        offset,
        align: 0,
        target: MemArgTarget::Memory(GUEST_MEMORY),
        ordering: None,
    };
    let mut body = Body::new(3, Vec::new())?;
    let tail = body.length;
    body.code.instructions().block(BlockType::Empty);
    for (size, width, load, store) in sizes {
        let mut code = body.code.instructions();
        code.local_get(length)
            .i32_const(size)
            .i32_sub()
            .local_tee(tail);
        code.i32_const(size).i32_le_u().if_(BlockType::Empty);
        // All loads come before any store, since the ranges may overlap.
        let offsets = (0..size as u64).step_by(width as usize);
        let pieces = [false, true].map(|at_tail| offsets.clone().map(move |at| (at_tail, at)));
        let pieces: Vec<_> = pieces.into_iter().flatten().collect();
        for &(at_tail, offset) in &pieces {
            for base in [to, from] {
                let mut code = body.code.instructions();
                code.local_get(base);
                if at_tail {
                    code.local_get(tail).i32_add();
                }
            }
            body.code.instruction(&load(bytes(offset)));
        }
        for &(_, offset) in pieces.iter().rev() {
            body.code.instruction(&store(bytes(offset)));
        }
        body.code.instructions().br(1).end();
    }
    let mut code = body.code.instructions();
    code.local_get(to).local_get(from).local_get(length);
    code.memory_copy(GUEST_MEMORY, GUEST_MEMORY);
    code.local_get(to)
        .local_get(length)
        .call(MARK_RANGE)
        .return_()
        .end();
    code.local_get(to)
        .local_get(length)
        .i32_add()
        .local_set(length);
    body.mark(to, 0);
    body.mark(length, -1);
    body.code.instructions().end();
    Ok(body)
}

impl Body {
    fn new(parameters: u32, mut locals: Vec<(u32, ValType)>) -> Result<Self, Unsupported> {
        let address = parameters + locals.iter().map(|(count, _)| count).sum::<u32>();
        locals.extend(SCRATCH.map(|ty| (1, ty)));
        let locals = locals
            .into_iter()
            .map(|(count, ty)| Ok((count, ty.try_into()?)));
        Ok(Self {
            code: Function::new(locals.collect::<Result<Vec<_>, Unsupported>>()?),
            hints: Vec::new(),
            address,
            length: address + 1,
        })
    }

    fn scratch(&self, ty: ValType) -> u32 {
        self.address + SCRATCH.iter().rposition(|other| *other == ty).unwrap_or(0) as u32
    }

    fn emit(
        &mut self,
        instruction: &Instruction,
        effect: Effect,
        neighbours: &mut Neighbours,
        copy: u32,
    ) {
        let (address, length) = (self.address, self.length);
        match (effect, neighbours.operand(0)) {
            (
                Effect::Store {
                    offset,
                    width,
                    value,
                },
                _,
            ) if !neighbours.defer(neighbours.operand(1), offset, width) => {
                let value = self.scratch(value);
                let mut code = self.code.instructions();
                code.local_set(value).local_tee(address).local_get(value);
                self.code.instruction(instruction);
                self.mark(address, i64::from(offset) + i64::from(width) - 1);
            }
            (Effect::None | Effect::Store { .. }, _) => _ = self.code.instruction(instruction),
            // Cranelift turns these into plain stores.
            (Effect::Copy | Effect::Bulk, Operand::Constant(size))
                if (1..=CARD_BYTES as i32).contains(&size) =>
            {
                if neighbours.defer(neighbours.operand(2), 0, size as u32) {
                    self.code.instruction(instruction);
                } else {
                    self.keep_range_operands(instruction);
                    self.mark(address, i64::from(size) - 1);
                    if size - 1 > CARD_OVERHANG as i32 {
                        self.mark(address, 0);
                    }
                }
            }
            (Effect::Copy, _) => _ = self.code.instructions().call(copy),
            (Effect::Bulk, _) => {
                self.keep_range_operands(instruction);
                let mut code = self.code.instructions();
                code.local_get(address).local_get(length).call(MARK_RANGE);
            }
            (Effect::Size, _) => {
                let mut code = self.code.instructions();
                code.i32_const(0).i32_load(word(marks::VISIBLE_PAGES));
            }
            (Effect::Grow, _) => {
                let mut code = self.code.instructions();
                code.local_tee(length).memory_size(GUEST_MEMORY);
                code.call(SHORTFALL).memory_grow(GUEST_MEMORY);
                code.local_get(length).call(GROWN);
            }
            (Effect::Taint, _) => {
                taint(&mut self.code.instructions());
                self.code.instruction(instruction);
            }
        }
    }

    /// Emits a bulk instruction, and leaves its range in `address` and `length`.
    fn keep_range_operands(&mut self, instruction: &Instruction) {
        let source = self.scratch(ValType::I32);
        let mut code = self.code.instructions();
        code.local_set(self.length)
            .local_set(source)
            .local_tee(self.address);
        code.local_get(source).local_get(self.length);
        self.code.instruction(instruction);
    }

    /// Logs the card of a byte that was written, unless it is dirty already. This is inline
    /// because a call would spill registers.
    fn mark(&mut self, base: u32, offset: i64) {
        let (card, entry) = (self.scratch(ValType::I32), self.length);
        let dirty = MemArg {
            align: 0,
            ..word(marks::DIRTY)
        };
        let mut code = self.code.instructions();
        code.local_get(base).i32_const(offset as i32).i32_add();
        code.i32_const(CARD_SHIFT as i32)
            .i32_shr_u()
            .local_tee(card);
        code.i32_load8_u(dirty).i32_eqz();
        self.hints.push(BranchHint {
            branch_func_offset: self.code.byte_len() as u32,
            branch_hint_value: 0,
        });

        let mut code = self.code.instructions();
        code.if_(BlockType::Empty);
        code.local_get(card).i32_const(1).i32_store8(dirty);
        code.i32_const(0).i32_load(word(marks::LOG_END));
        code.local_tee(entry).local_get(card).i32_store(word(0));
        code.i32_const(0).local_get(entry).i32_const(4).i32_add();
        code.i32_store(word(marks::LOG_END)).end();
    }
}

fn taint(code: &mut InstructionSink) {
    code.i32_const(0).i32_const(1);
    code.i32_store(word(marks::TAINTED));
}

fn word(offset: u32) -> MemArg {
    MemArg {
        offset: offset.into(),
        align: 2,
        target: MemArgTarget::Memory(MARKS_MEMORY),
        ordering: None,
    }
}
