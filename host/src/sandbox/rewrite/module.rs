//! Rewrites one core module: adds the bookkeeping imports and exports, and shifts its indices.

use wasm_encoder::reencode::{Error, Reencode};
use wasm_encoder::{
    BranchHints, CodeSection, DataCountSection, DataSection, ElementSection, EntityType,
    ExportKind, ExportSection, FunctionSection, GlobalSection, ImportSection, MemorySection,
    MemoryType, Module, StartSection, TableSection, TypeSection, ValType::I32,
};
use wasmparser::{Parser, Payload};

use super::Unsupported;
use super::body::{self, Body, HELPERS};
use super::layout::marks;
use super::shape::Shape;

/// The name under which a module exports a global for the driver.
pub fn global_export(index: u32) -> String {
    format!("upcaster:global{index}")
}

/// Maps a module's old indices to its new ones.
pub struct Renumber<'a> {
    pub shape: &'a Shape,
}

impl Renumber<'_> {
    /// The last function of a module that has a memory.
    pub fn copy_function(&self) -> u32 {
        (HELPERS.len() + self.shape.functions.len() + self.shape.stateful_functions.len()) as u32
    }
}

impl Reencode for Renumber<'_> {
    type Error = !;

    /// The helpers come first. Every use of a stateful import goes to its wrapper, at the end.
    fn function_index(&mut self, index: u32) -> Result<u32, Error> {
        let index = match self.shape.stateful_functions.binary_search(&index) {
            Ok(wrapper) => (self.shape.functions.len() + wrapper) as u32,
            Err(_) => index,
        };
        Ok(index + HELPERS.len() as u32)
    }

    fn memory_index(&mut self, _: u32) -> Result<u32, Error> {
        Ok(body::GUEST_MEMORY)
    }
}

#[derive(Default)]
struct Sections {
    types: TypeSection,
    imports: ImportSection,
    functions: FunctionSection,
    tables: TableSection,
    memories: MemorySection,
    globals: GlobalSection,
    exports: ExportSection,
    start: Option<StartSection>,
    elements: ElementSection,
    hints: BranchHints,
    code: CodeSection,
    data: DataSection,
}

pub fn rewrite(module: &[u8], shape: &Shape) -> Result<Module, Unsupported> {
    let mut renumber = Renumber { shape };
    let mut new = Sections::default();
    new.import_bookkeeping(shape.parameters.len() as u32);

    let mut function = shape.imported_functions as usize;
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::TypeSection(s) => renumber.parse_type_section(&mut new.types, s)?,
            Payload::ImportSection(s) => renumber.parse_import_section(&mut new.imports, s)?,
            Payload::FunctionSection(s) => {
                renumber.parse_function_section(&mut new.functions, s)?;
            }
            Payload::TableSection(s) => renumber.parse_table_section(&mut new.tables, s)?,
            Payload::MemorySection(s) => renumber.parse_memory_section(&mut new.memories, s)?,
            Payload::GlobalSection(s) => renumber.parse_global_section(&mut new.globals, s)?,
            Payload::ExportSection(s) => renumber.parse_export_section(&mut new.exports, s)?,
            Payload::ElementSection(s) => renumber.parse_element_section(&mut new.elements, s)?,
            Payload::DataSection(s) => renumber.parse_data_section(&mut new.data, s)?,
            Payload::StartSection { func, .. } => {
                let function_index = renumber.function_index(func)?;
                new.start = Some(StartSection { function_index });
            }
            Payload::CodeSectionEntry(old) => {
                let parameters = shape.parameters[shape.functions[function] as usize];
                new.add_code(shape, body::instrument(&mut renumber, &old, parameters)?);
                function += 1;
            }
            // Custom sections would describe the old code.
            _ => {}
        }
    }

    for (_, returns) in HELPERS {
        new.types.ty().function([I32, I32], returns.then_some(I32));
    }
    for &import in &shape.stateful_functions {
        let ty = shape.functions[import as usize];
        new.functions.function(ty);
        let parameters = shape.parameters[ty as usize];
        new.add_code(
            shape,
            body::tainting_wrapper(import + HELPERS.len() as u32, parameters)?,
        );
    }
    if shape.imports_memory || shape.memory.is_some() {
        new.types.ty().function([I32, I32, I32], []);
        new.functions
            .function((shape.parameters.len() + HELPERS.len()) as u32);
        new.add_code(shape, body::copy_function()?);
    }
    for &global in &shape.written_globals {
        new.exports
            .export(&global_export(global), ExportKind::Global, global);
    }
    Ok(new.finish())
}

impl Sections {
    fn import_bookkeeping(&mut self, first_free_type: u32) {
        let memory = MemoryType {
            minimum: 0,
            maximum: None,
            memory64: false,
            shared: false,
            page_size_log2: None,
        };
        self.imports.import(marks::INSTANCE, "memory", memory);
        for (ty, (name, _)) in (first_free_type..).zip(HELPERS) {
            self.imports
                .import(marks::INSTANCE, name, EntityType::Function(ty));
        }
    }

    fn add_code(&mut self, shape: &Shape, body: Body) {
        let function = HELPERS.len() as u32 + shape.imported_functions + self.code.len();
        self.hints.function_hints(function, body.hints);
        self.code.function(&body.code);
    }

    fn finish(self) -> Module {
        let mut module = Module::new();
        module
            .section(&self.types)
            .section(&self.imports)
            .section(&self.functions)
            .section(&self.tables)
            .section(&self.memories)
            .section(&self.globals)
            .section(&self.exports);
        if let Some(start) = &self.start {
            module.section(start);
        }
        let count = self.data.len();
        module
            .section(&self.elements)
            .section(&DataCountSection { count })
            .section(&self.hints)
            .section(&self.code)
            .section(&self.data);
        module
    }
}
