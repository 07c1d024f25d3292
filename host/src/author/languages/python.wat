;; The native module `_interpreter`, for settings that neither componentize-py nor Python offers.
(module
  (@dylink.0 (mem-info (memory 128 3)) (needed "libc.so" "libpython3.15.so"))
  (import "env" "memory" (memory 0))
  (import "env" "__memory_base" (global $base i32))
  (import "env" "__stack_pointer" (global $stack (mut i32)))
  (import "env" "putenv" (func $putenv (param i32) (result i32)))
  (import "env" "PyThreadState_Get" (func $thread_state (result i32)))
  (import "env" "PyUnstable_ThreadState_SetStackProtection"
    (func $protect_stack (param i32 i32 i32) (result i32)))
  (import "env" "PyModuleDef_Init" (func $module (param i32) (result i32)))

  ;; Sets of strings get the same order in every build, and no folder gets a `__pycache__`.
  ;; With a seed of 0 the XML parser would ask the system for one, and trap.
  (data (global.get $base) "PYTHONHASHSEED=1\00PYTHONDONTWRITEBYTECODE=1\00PYTHONUTF8=1\00")

  ;; Runs before the interpreter starts, while the stack is empty.
  (func (export "__wasm_call_ctors")
    (drop (call $putenv (global.get $base)))
    (drop (call $putenv (i32.add (global.get $base) (i32.const 17))))
    (drop (call $putenv (i32.add (global.get $base) (i32.const 43))))
    (i32.store offset=60 (global.get $base) (global.get $stack)))

  ;; Python raises RecursionError when its C code nears the end of the stack in memory, but the
  ;; machine's stack runs out long before, which is a trap. Importing this module moves the limit.
  (func (export "PyInit__interpreter") (result i32)
    ;; Python keeps two margins of 8 KiB at the low end, which leaves 64 KiB.
    (drop
      (call $protect_stack
        (call $thread_state)
        (i32.sub (i32.load offset=60 (global.get $base)) (i32.const 81920))
        (i32.const 81920)))
    ;; Zeros define a module with no members.
    (call $module (i32.add (global.get $base) (i32.const 64)))))
