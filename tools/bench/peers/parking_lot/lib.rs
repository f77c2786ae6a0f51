// SPDX-License-Identifier: MIT
//! The loops of ../loops.h and ../readers.h for parking_lot, and the types of ../peer.h that they use.

use parking_lot::{Condvar, Mutex, RwLock};
use std::cell::{Cell, UnsafeCell};
use std::mem::{forget, size_of};
use std::time::{Duration, Instant};

const CHANNEL_SLOTS: u64 = 16;

#[repr(C)]
struct Channel {
    put: Cell<u64>,
    taken: Cell<u64>,
    closed: Cell<bool>,
    slots: [Cell<u64>; CHANNEL_SLOTS as usize],
}

#[repr(C)]
struct Tally {
    count: u64,
    sum: u64,
}

#[repr(C)]
pub struct Loops {
    object_size: usize,
    monitor_size: usize,
    init_condition: extern "C" fn(&mut Monitor),
    pairs: extern "C" fn(&Object, u64),
    try_pairs: extern "C" fn(&Object, u64),
    nest: unsafe extern "C" fn(*const Object, usize, usize, u64),
    work: unsafe extern "C" fn(&Object, *mut u64, u64),
    visit: unsafe extern "C" fn(*const Object, *const u32, usize),
    volley: extern "C" fn(&Monitor, &Channel, u64) -> u64,
    produce: extern "C" fn(&Monitor, &Channel) -> Tally,
    consume: extern "C" fn(&Monitor, &Channel) -> Tally,
    close: extern "C" fn(&Monitor, &Channel),
    hold: extern "C" fn(&Object),
    release: unsafe extern "C" fn(&Object),
}

#[repr(C)]
pub struct Object {
    count: UnsafeCell<u64>,
    lock: Mutex<()>,
}

#[repr(C)]
struct Monitor {
    object: Object,
    condition: Condvar,
}

extern "C" {
    fn work_inside(shared_state: *mut u64);
    fn work_outside();
}

impl Object {
    /// The critical section. The caller holds the lock.
    #[inline(always)]
    fn bump(&self) {
        let count = self.count.get();
        unsafe { count.write_volatile(count.read_volatile() + 1) }
    }
}

#[no_mangle]
pub extern "C" fn parking_lot_init(object: &mut Object) {
    object.lock = Mutex::new(());
}

extern "C" fn init_condition(monitor: &mut Monitor) {
    monitor.condition = Condvar::new();
}

extern "C" fn pairs(object: &Object, rounds: u64) {
    for _ in 0..rounds {
        let _guard = object.lock.lock();
        object.bump();
    }
}

#[no_mangle]
#[inline(never)]
pub extern "C" fn parking_lot_method(object: &Object) {
    let _guard = object.lock.lock();
    object.bump();
}

#[no_mangle]
pub extern "C" fn parking_lot_methods(object: &Object, rounds: u64) {
    for _ in 0..rounds {
        parking_lot_method(object);
    }
}

extern "C" fn try_pairs(object: &Object, rounds: u64) {
    for _ in 0..rounds {
        if let Some(_guard) = object.lock.try_lock() {
            object.bump();
        }
    }
}

unsafe extern "C" fn nest(objects: *const Object, step: usize, depth: usize, rounds: u64) {
    for _ in 0..rounds {
        for level in 0..depth {
            let object = &*objects.add(level * step);
            forget(object.lock.lock());
            object.bump();
        }
        for level in (0..depth).rev() {
            (*objects.add(level * step)).lock.force_unlock();
        }
    }
}

unsafe extern "C" fn work(object: &Object, state: *mut u64, rounds: u64) {
    for _ in 0..rounds {
        let guard = object.lock.lock();
        object.bump();
        work_inside(state);
        drop(guard);
        work_outside();
    }
}

unsafe extern "C" fn visit(objects: *const Object, order: *const u32, count: usize) {
    for &index in std::slice::from_raw_parts(order, count) {
        let object = &*objects.add(index as usize);
        let _guard = object.lock.lock();
        object.bump();
    }
}

extern "C" fn volley(monitor: &Monitor, channel: &Channel, side: u64) -> u64 {
    let mut turns = 0;
    loop {
        let mut guard = monitor.object.lock.lock();
        while !channel.closed.get() && channel.put.get() % 2 != side {
            monitor.condition.wait(&mut guard);
        }
        if channel.closed.get() {
            return turns;
        }
        channel.put.set(channel.put.get() + 1);
        turns += 1;
        monitor.condition.notify_one();
    }
}

extern "C" fn produce(monitor: &Monitor, channel: &Channel) -> Tally {
    let mut tally = Tally { count: 0, sum: 0 };
    loop {
        let mut guard = monitor.object.lock.lock();
        while !channel.closed.get() && channel.put.get() - channel.taken.get() == CHANNEL_SLOTS {
            monitor.condition.wait(&mut guard);
        }
        if channel.closed.get() {
            return tally;
        }
        let position = channel.put.replace(channel.put.get() + 1);
        tally.count += 1;
        tally.sum += tally.count;
        channel.slots[(position % CHANNEL_SLOTS) as usize].set(tally.count);
        monitor.condition.notify_all();
    }
}

extern "C" fn consume(monitor: &Monitor, channel: &Channel) -> Tally {
    let mut tally = Tally { count: 0, sum: 0 };
    loop {
        let mut guard = monitor.object.lock.lock();
        while !channel.closed.get() && channel.put == channel.taken {
            monitor.condition.wait(&mut guard);
        }
        if channel.put == channel.taken {
            return tally;
        }
        let position = channel.taken.replace(channel.taken.get() + 1);
        tally.count += 1;
        tally.sum += channel.slots[(position % CHANNEL_SLOTS) as usize].get();
        monitor.condition.notify_all();
    }
}

extern "C" fn close(monitor: &Monitor, channel: &Channel) {
    let _guard = monitor.object.lock.lock();
    channel.closed.set(true);
    monitor.condition.notify_all();
}

extern "C" fn hold(object: &Object) {
    forget(object.lock.lock());
}

unsafe extern "C" fn release(object: &Object) {
    object.bump();
    object.lock.force_unlock();
}

#[no_mangle]
pub extern "C" fn parking_lot_timed_pairs(object: &Object, rounds: u64) {
    let deadline = Instant::now() + Duration::from_secs(3600);
    for _ in 0..rounds {
        if let Some(_guard) = object.lock.try_lock_until(deadline) {
            object.bump();
        }
    }
}

#[export_name = "parking_lot_loops"]
pub static LOOPS: Loops = Loops {
    object_size: size_of::<Object>(),
    monitor_size: size_of::<Monitor>(),
    init_condition,
    pairs,
    try_pairs,
    nest,
    work,
    visit,
    volley,
    produce,
    consume,
    close,
    hold,
    release,
};

#[repr(C)]
struct Page {
    left: UnsafeCell<u64>,
    right: UnsafeCell<u64>,
    lock: RwLock<()>,
}

#[repr(C)]
pub struct ReaderLoops {
    page_size: usize,
    init: extern "C" fn(&mut Page, u32),
    reads: extern "C" fn(&Page, u64) -> u64,
    write: extern "C" fn(&Page),
}

extern "C" fn init_page(page: &mut Page, _need: u32) {
    page.lock = RwLock::new(());
}

extern "C" fn page_reads(page: &Page, rounds: u64) -> u64 {
    let mut torn = 0;
    for _ in 0..rounds {
        let _guard = page.lock.read();
        torn |= unsafe { page.left.get().read_volatile() ^ page.right.get().read_volatile() };
    }
    torn
}

extern "C" fn page_write(page: &Page) {
    let _guard = page.lock.write();
    for count in [page.left.get(), page.right.get()] {
        unsafe { count.write_volatile(count.read_volatile() + 1) }
    }
}

#[export_name = "parking_lot_readers"]
pub static READERS: ReaderLoops = ReaderLoops {
    page_size: size_of::<Page>(),
    init: init_page,
    reads: page_reads,
    write: page_write,
};
