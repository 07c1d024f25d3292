;; Stands between a Go module and the contract. It gives Go a WASI preview 1 with nothing behind it,
;; and starts the runtime on first use, so that even a failure in `init` leaves a crash note.
;;
;; An adapter has no memory of its own. It uses 4096 to 12288, which Go's linker reserves for the
;; arguments of programs in browsers:
;;   4096  the reply of `crash-note`
;;   4112  the note: at most 1000 bytes and a NUL
;;   8192  what has been printed: at most 4000 bytes
(module
  (import "env" "memory" (memory 0))
  (import "__main_module__" "start_later" (func $initialize))
  (import "__main_module__" "allocate" (func $allocate (param i32) (result i32)))
  (import "__main_module__" "describe" (func $describe (result i32)))
  (import "__main_module__" "prepare" (func $prepare (param i32 i32) (result i32)))
  (import "__main_module__" "migrate" (func $migrate (param i32 i32 i32 i32 i32) (result i32)))

  (global $started (mut i32) (i32.const 0))
  (global $nanoseconds (mut i64) (i64.const 0))
  (global $printed (mut i32) (i32.const 0))
  (global $noted (mut i32) (i32.const 0))
  ;; How far the runtime's report of a crash has come: see $follow_crash.
  (global $stage (mut i32) (i32.const 0))

  (func $start
    (if (i32.eqz (global.get $started))
      (then (global.set $started (i32.const 1)) (call $initialize))))

  (func (export "cabi_export_realloc") (param i32 i32 i32) (param $size i32) (result i32)
    (if (i32.eqz (local.get $size)) (then (return (i32.const 4096))))
    (call $start)
    (call $allocate (local.get $size)))

  (func (export "upcaster:plugin/migrations@1.0.0#describe") (result i32)
    (call $start)
    (call $describe))

  (func (export "upcaster:plugin/migrations@1.0.0#prepare") (param i32 i32) (result i32)
    (call $start)
    (call $prepare (local.get 0) (local.get 1)))

  (func (export "upcaster:plugin/migrations@1.0.0#migrate") (param i32 i32 i32 i32 i32) (result i32)
    (call $migrate (local.get 0) (local.get 1) (local.get 2) (local.get 3) (local.get 4)))

  (func (export "crash-note") (result i32)
    (i32.store (i32.const 4096) (i32.const 4112))
    (i32.store (i32.const 4100) (i32.const 1001))
    (i32.const 4096))

  ;; Adds as much as fits to a buffer, and returns the buffer's new length.
  (func $append (param $buffer i32) (param $used i32) (param $capacity i32)
    (param $text i32) (param $length i32) (result i32)
    (local $room i32)
    (local.set $room (i32.sub (local.get $capacity) (local.get $used)))
    (if (i32.gt_u (local.get $length) (local.get $room)) (then (local.set $length (local.get $room))))
    (memory.copy (i32.add (local.get $buffer) (local.get $used)) (local.get $text) (local.get $length))
    (i32.add (local.get $used) (local.get $length)))

  (func $note (param $text i32) (param $length i32)
    (global.set $noted
      (call $append (i32.const 4112) (global.get $noted) (i32.const 1000) (local.get $text) (local.get $length)))
    (i32.store8 offset=4112 (global.get $noted) (i32.const 0)))

  ;; Notes up to eight characters, given in little-endian order.
  (func $note_word (param $word i64) (param $length i32)
    (i64.store (i32.const 4104) (local.get $word))
    (call $note (i32.const 4104) (local.get $length)))

  ;; The runtime reports a crash in many small writes. This notes the first line, and the place of
  ;; the first frame in package main.
  (func $follow_crash (param $text i32) (param $length i32)
    (local $first i32) (local $word i32)
    (local.set $first (i32.load8_u (local.get $text)))
    (if (i32.ge_u (local.get $length) (i32.const 4)) (then (local.set $word (i32.load (local.get $text)))))
    (if (i32.or
          (i32.and (i32.eq (local.get $length) (i32.const 7)) (i32.eq (local.get $word) (i32.const 0x696e6170))) ;; "panic: "
          (i32.and (i32.eq (local.get $length) (i32.const 13)) (i32.eq (local.get $word) (i32.const 0x61746166)))) ;; "fatal error: "
      (then (global.set $stage (i32.const 1)) (global.set $noted (i32.const 0))))
    (block $advance
      (block $place
        (block $tab
          (block $frame
            (block $cause
              (block $idle
                (br_table $idle $cause $frame $tab $place $idle (global.get $stage)))
              (return))
            (br_if $advance (i32.eq (local.get $first) (i32.const 10)))
            (return (call $note (local.get $text) (local.get $length))))
          (br_if $advance (i32.eq (local.get $word) (i32.const 0x6e69616d))) ;; "main"
          (return))
        (if (i32.ne (local.get $first) (i32.const 9)) (then (return)))
        (call $note_word (i64.const 0x20746120) (i32.const 4)) ;; " at "
        (br $advance))
      (br_if $advance (i32.le_u (local.get $first) (i32.const 32)))
      (return (call $note (local.get $text) (local.get $length))))
    (global.set $stage (i32.add (global.get $stage) (i32.const 1))))

  (func (export "proc_exit") (param i32)
    (if (i32.eqz (global.get $stage))
      (then
        (call $note_word (i64.const 0x20746978452e736f) (i32.const 8)) ;; "os.Exit "
        (call $note_word (i64.const 0x6c6c616320736177) (i32.const 8)) ;; "was call"
        (call $note_word (i64.const 0x203a6465) ;; "ed: "
          (select (i32.const 4) (i32.const 2) (global.get $printed)))
        ;; Without the last line break. The byte before the buffer is a zero.
        (call $note (i32.const 8192)
          (i32.sub (global.get $printed)
            (i32.eq (i32.load8_u offset=8191 (global.get $printed)) (i32.const 10))))))
    (unreachable))

  ;; Go passes one buffer at a time, to this and to fd_read.
  (func (export "fd_write") (param $fd i32) (param $buffers i32) (param i32) (param $written i32) (result i32)
    (local $text i32) (local $length i32)
    (local.set $text (i32.load (local.get $buffers)))
    (local.set $length (i32.load offset=4 (local.get $buffers)))
    (if (i32.and (i32.eq (local.get $fd) (i32.const 2)) (i32.ne (local.get $length) (i32.const 0)))
      (then (call $follow_crash (local.get $text) (local.get $length))))
    (global.set $printed
      (call $append (i32.const 8192) (global.get $printed) (i32.const 4000) (local.get $text) (local.get $length)))
    (i32.store (local.get $written) (local.get $length))
    (i32.const 0))

  ;; The SDK takes what has been printed by reading standard output.
  (func (export "fd_read") (param $fd i32) (param $buffers i32) (param i32) (param $read i32) (result i32)
    (if (i32.ne (local.get $fd) (i32.const 1)) (then (return (i32.const 8))))
    (i32.store (local.get $read)
      (call $append (i32.load (local.get $buffers)) (i32.const 0) (i32.load offset=4 (local.get $buffers))
        (i32.const 8192) (global.get $printed)))
    (global.set $printed (i32.const 0))
    (i32.const 0))

  ;; Only the runtime gets this far. Its time passes by being read, and by sleeping.
  (func (export "clock_time_get") (param i32 i64) (param $time i32) (result i32)
    (global.set $nanoseconds (i64.add (global.get $nanoseconds) (i64.const 1000)))
    (i64.store (local.get $time) (global.get $nanoseconds))
    (i32.const 0))

  (func (export "poll_oneoff") (param $subscriptions i32) (param i32 i32) (param $events i32) (result i32)
    (global.set $nanoseconds
      (i64.add (global.get $nanoseconds) (i64.load offset=24 (local.get $subscriptions))))
    (i32.store (local.get $events) (i32.const 0))
    (i32.const 0))

  ;; A fixed seed gives maps the same order in every instance.
  (func (export "random_get") (param $buffer i32) (param $length i32) (result i32)
    (memory.fill (local.get $buffer) (i32.const 1) (local.get $length))
    (i32.const 0))

  (func (export "args_sizes_get") (export "environ_sizes_get") (param i32 i32) (result i32)
    (i32.store (local.get 0) (i32.const 0))
    (i32.store (local.get 1) (i32.const 0))
    (i32.const 0))

  (func (export "sched_yield") (result i32) (i32.const 0))

  ;; There are no files or sockets: 8 is EBADF.
  (func (export "fd_close") (export "fd_sync") (param i32) (result i32) (i32.const 8))
  (func (export "args_get") (export "environ_get") (export "fd_fdstat_get") (export "fd_fdstat_set_flags")
    (export "fd_filestat_get") (export "fd_prestat_get") (export "sock_shutdown")
    (param i32 i32) (result i32) (i32.const 8))
  (func (export "fd_prestat_dir_name") (export "path_create_directory") (export "path_remove_directory")
    (export "path_unlink_file") (export "sock_accept") (param i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_filestat_get") (export "path_symlink") (param i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_readlink") (export "path_rename") (param i32 i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_link") (param i32 i32 i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_filestat_set_size") (param i32 i64) (result i32) (i32.const 8))
  (func (export "fd_fdstat_set_rights") (param i32 i64 i64) (result i32) (i32.const 8))
  (func (export "fd_seek") (param i32 i64 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_pread") (export "fd_pwrite") (export "fd_readdir")
    (param i32 i32 i32 i64 i32) (result i32) (i32.const 8))
  (func (export "path_filestat_set_times") (param i32 i32 i32 i32 i64 i64 i32) (result i32) (i32.const 8))
  (func (export "path_open") (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32) (i32.const 8)))
