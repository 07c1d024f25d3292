//! Rewrites one function so that it records what it changes.

use wasm_encoder::reencode::Reencode;
use wasm_encoder::{BlockType, Function, Instruction, InstructionSink, MemArg, ValType};
use wasmparser::{FunctionBody, Operator};

use super::Unsupported;
use super::layout::{CARD_SHIFT, marks};
use super::module::Renumber;

const MARKS_MEMORY: u32 = 0;
pub const GUEST_MEMORY: u32 = 1;

/// A function of the bookkeeping instance. Each takes two `i32`s.
pub struct Helper {
    pub name: &'static str,
    pub returns: bool,
}

/// The first functions of every rewritten module.
pub const HELPERS: [Helper; 3] = [
    Helper {
        name: "mark_range",
        returns: false,
    },
    Helper {
        name: "shortfall",
        returns: true,
    },
    Helper {
        name: "grown",
        returns: true,
    },
];
const MARK_RANGE: u32 = 0;
const SHORTFALL: u32 = 1;
const GROWN: u32 = 2;

/// Locals added to each function, as offsets from the first of them.
mod scratch {
    use wasm_encoder::ValType::{self, F32, F64, I32, I64, V128};

    pub const TYPES: [ValType; 7] = [I32, I32, I32, I64, F32, F64, V128];
    pub const ADDRESS: u32 = 0;
    pub const LENGTH: u32 = 1;
    pub const VALUE_I32: u32 = 2;
    pub const VALUE_I64: u32 = 3;
    pub const VALUE_F32: u32 = 4;
    pub const VALUE_F64: u32 = 5;
    pub const VALUE_V128: u32 = 6;
}

/// What an instruction does that rewinding must know of.
enum Effect {
    None,
    /// Writes up to `last_byte` past its address operand; `value` is the scratch local to use.
    Store {
        last_byte: u64,
        value: u32,
    },
    /// Writes a range given by its first and third operands.
    Bulk,
    Size,
    Grow,
    /// Changes something that is not restored.
    Taint,
}

/// Complete for the features in [`super::REWINDABLE`].
fn effect(operator: &Operator, globals: &[wasmparser::ValType]) -> Effect {
    use Operator::*;
    use scratch::*;
    let store = |memarg: &wasmparser::MemArg, width: u64, value| Effect::Store {
        last_byte: memarg.offset + width - 1,
        value,
    };
    match operator {
        I32Store8 { memarg } => store(memarg, 1, VALUE_I32),
        I32Store16 { memarg } => store(memarg, 2, VALUE_I32),
        I32Store { memarg } => store(memarg, 4, VALUE_I32),
        I64Store8 { memarg } => store(memarg, 1, VALUE_I64),
        I64Store16 { memarg } => store(memarg, 2, VALUE_I64),
        I64Store32 { memarg } => store(memarg, 4, VALUE_I64),
        I64Store { memarg } => store(memarg, 8, VALUE_I64),
        F32Store { memarg } => store(memarg, 4, VALUE_F32),
        F64Store { memarg } => store(memarg, 8, VALUE_F64),
        V128Store8Lane { memarg, .. } => store(memarg, 1, VALUE_V128),
        V128Store16Lane { memarg, .. } => store(memarg, 2, VALUE_V128),
        V128Store32Lane { memarg, .. } => store(memarg, 4, VALUE_V128),
        V128Store64Lane { memarg, .. } => store(memarg, 8, VALUE_V128),
        V128Store { memarg } => store(memarg, 16, VALUE_V128),
        MemoryCopy { .. } | MemoryFill { .. } | MemoryInit { .. } => Effect::Bulk,
        MemorySize { .. } => Effect::Size,
        MemoryGrow { .. } => Effect::Grow,
        TableSet { .. }
        | TableGrow { .. }
        | TableFill { .. }
        | TableCopy { .. }
        | TableInit { .. }
        | ElemDrop { .. }
        | DataDrop { .. } => Effect::Taint,
        GlobalSet { global_index } if globals[*global_index as usize].is_reference_type() => {
            Effect::Taint
        }
        _ => Effect::None,
    }
}

pub fn instrument(
    renumber: &mut Renumber,
    old: &FunctionBody,
    parameters: u32,
) -> Result<Function, Unsupported> {
    let mut locals: Vec<(u32, ValType)> = Vec::new();
    for group in old.get_locals_reader()? {
        let (count, ty) = group?;
        locals.push((count, renumber.val_type(ty)?));
    }
    let scratch = parameters + locals.iter().map(|(count, _)| count).sum::<u32>();
    locals.extend(scratch::TYPES.map(|ty| (1, ty)));

    let mut body = Body {
        code: Function::new(locals),
        scratch,
    };
    for operator in old.get_operators_reader()? {
        let operator = operator?;
        let effect = effect(&operator, &renumber.shape.globals);
        body.emit(&renumber.instruction(operator)?, effect);
    }
    Ok(body.code)
}

/// A function that taints the instance and then calls `function`.
pub fn tainting_wrapper(function: u32, parameters: u32) -> Function {
    let mut wrapper = Function::new([]);
    let mut code = wrapper.instructions();
    taint(&mut code);
    for parameter in 0..parameters {
        code.local_get(parameter);
    }
    code.call(function).end();
    wrapper
}

struct Body {
    code: Function,
    scratch: u32,
}

impl Body {
    fn emit(&mut self, instruction: &Instruction, effect: Effect) {
        let address = self.scratch + scratch::ADDRESS;
        let length = self.scratch + scratch::LENGTH;
        match effect {
            Effect::None => {
                self.code.instruction(instruction);
            }
            Effect::Store { last_byte, value } => {
                let value = self.scratch + value;
                let mut code = self.code.instructions();
                code.local_set(value).local_tee(address).local_get(value);
                self.code.instruction(instruction);
                self.mark(last_byte);
            }
            Effect::Bulk => {
                let source = self.scratch + scratch::VALUE_I32;
                let mut code = self.code.instructions();
                code.local_set(length).local_set(source).local_tee(address);
                code.local_get(source).local_get(length);
                let mut code = self.code.instruction(instruction).instructions();
                code.local_get(address).local_get(length).call(MARK_RANGE);
            }
            Effect::Size => {
                let mut code = self.code.instructions();
                code.i32_const(0).i32_load(word(marks::VISIBLE_PAGES));
            }
            Effect::Grow => {
                let mut code = self.code.instructions();
                code.local_tee(length).memory_size(GUEST_MEMORY);
                code.call(SHORTFALL).memory_grow(GUEST_MEMORY);
                code.local_get(length).call(GROWN);
            }
            Effect::Taint => {
                taint(&mut self.code.instructions());
                self.code.instruction(instruction);
            }
        }
    }

    /// Logs the card of the last byte that a store wrote, unless it is dirty already. This is
    /// inline because a call would spill registers. The sum cannot wrap: the store did not trap.
    fn mark(&mut self, last_byte: u64) {
        let card = self.scratch + scratch::ADDRESS;
        let entry = self.scratch + scratch::LENGTH;
        let dirty = MemArg {
            align: 0,
            ..word(marks::DIRTY)
        };
        let mut code = self.code.instructions();
        code.local_get(card).i32_const(last_byte as i32).i32_add();
        code.i32_const(CARD_SHIFT as i32)
            .i32_shr_u()
            .local_tee(card);
        code.i32_load8_u(dirty).i32_eqz().if_(BlockType::Empty);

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
        memory_index: MARKS_MEMORY,
    }
}
