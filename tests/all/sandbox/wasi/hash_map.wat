;; Uses preview 1 as Rust's `HashMap` does: the first map gets its keys from a `random_get` of 16
;; bytes. The result is the record's first eight bytes, in an order that the keys decide.
(module
  (import "wasi_snapshot_preview1" "random_get" (func $random_get (param i32 i32) (result i32)))
  (memory (export "memory") 4)
  (global $heap (mut i32) (i32.const 1024))
  (data (i32.const 0) "\00\01\00\00\58\00\00\00")
  (data (i32.const 32) "\00\00\00\00\01\00\00\00\60\00\00\00\08\00\00\00")
  (data (i32.const 256)
    "{\"name\":\"guest\",\"compatibility\":{\"migration_steps\":[{\"from_version\":1,\"to_version\":2}]}}")

  (func (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
    (global.get $heap)
    (global.set $heap
      (i32.and (i32.add (global.get $heap) (i32.add (local.get $size) (i32.const 15))) (i32.const -16))))
  (func (export "upcaster:plugin/migrations@1.0.0#describe") (result i32) (i32.const 0))
  (func (export "upcaster:plugin/migrations@1.0.0#prepare") (param i32 i32) (result i32) (i32.const 16))
  (func (export "upcaster:plugin/migrations@1.0.0#migrate")
    (param i32) (param $old i32) (param i32 i32 i32) (result i32)
    (if (call $random_get (i32.const 64) (i32.const 16)) (then (unreachable)))
    (i64.store (i32.const 96)
      (i64.rotl (i64.load (local.get $old)) (i64.shl (i64.load (i32.const 64)) (i64.const 3))))
    (i32.const 32)))
