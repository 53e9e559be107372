//! Pairs each allocation with its free, since the file has one entry for each block.

use std::io;

use foldhash::HashMap;
use tracedock_analysis::Recording;
use tracedock_model::{Allocation, CounterId};
use tracedock_tracy::naming::{DEFAULT_POOL, POOL_PREFIX};

use super::out::Out;
use super::tables::Tables;
use crate::tracy_file::scratch::Rows;

pub struct Memory {
    /// The default pool is the first, and is written even if it is empty.
    pools: Vec<Pool>,
    by_key: HashMap<u64, usize>,
    by_counter: HashMap<CounterId, usize>,
    /// A row is the pool, time, order of arrival, address, size, stack, lifetime or -1, and both threads' numbers.
    blocks: Rows<9>,
}

struct Pool {
    key: u64,
    blocks: u64,
    freed: u64,
    live_bytes: i64,
    lowest: u64,
    highest: u64,
}

impl Pool {
    fn new(key: u64) -> Self {
        Self { key, blocks: 0, freed: 0, live_bytes: 0, lowest: u64::MAX, highest: 0 }
    }
}

impl Memory {
    pub fn gather(recording: &dyn Recording, tables: &mut Tables) -> io::Result<Self> {
        let mut memory = Self {
            pools: vec![Pool::new(0)],
            by_key: HashMap::from_iter([(0, 0)]),
            by_counter: HashMap::default(),
            blocks: Rows::default(),
        };
        let mut events = Rows::<8>::default();
        let mut arrival = 0;
        recording.each(|Allocation { pool, time_ns, track, address, bytes, is_free, stack }| {
            let pool = memory.pool(tables, pool)? as i64;
            let thread = tables.thread(track)? as i64 + 1;
            let time_ns = tables.include_time(time_ns);
            let stack = if is_free { 0 } else { tables.stack(&stack)? };
            arrival += 1;
            events.push([pool, address as i64, time_ns, arrival, is_free.into(), bytes.max(0), stack.into(), thread])
        })?;

        let mut events = events.drain()?;
        while let Some([index, address, time_ns, arrival, is_free, bytes, stack, thread]) = events.pop()? {
            if is_free != 0 {
                tables.note("frees of blocks that were allocated earlier left out");
                continue;
            }
            let free = events.pop_if(|next| next[..2] == [index, address] && next[4] != 0)?;
            let (lifetime_ns, free_thread) = free.map_or((-1, 0), |free| (free[2].saturating_sub(time_ns), free[7]));
            memory.blocks.push([index, time_ns, arrival, address, bytes, stack, lifetime_ns, thread, free_thread])?;
            let pool = &mut memory.pools[index as usize];
            pool.blocks += 1;
            pool.freed += u64::from(free.is_some());
            pool.live_bytes = pool.live_bytes.saturating_add(if free.is_some() { 0 } else { bytes });
            pool.lowest = pool.lowest.min(address as u64);
            pool.highest = pool.highest.max((address as u64).saturating_add(bytes as u64));
        }
        Ok(memory)
    }

    fn pool(&mut self, tables: &mut Tables, counter: CounterId) -> io::Result<usize> {
        if let Some(&index) = self.by_counter.get(&counter) {
            return Ok(index);
        }
        let name = &tables.catalog.counter(counter).name;
        let key = match name.strip_prefix(POOL_PREFIX).unwrap_or(name) {
            DEFAULT_POOL => 0,
            name => tables.strings.key(name)?,
        };
        let index = *self.by_key.entry(key).or_insert_with(|| {
            self.pools.push(Pool::new(key));
            self.pools.len() - 1
        });
        self.by_counter.insert(counter, index);
        Ok(index)
    }

    pub fn has_pool(&self, counter: CounterId) -> bool {
        self.by_counter.contains_key(&counter)
    }

    pub fn write(&mut self, out: &mut Out) -> io::Result<()> {
        let mut blocks = self.blocks.drain()?;
        out.count(self.pools.len()).u64(self.pools.iter().map(|pool| pool.blocks).sum());
        for (index, pool) in (0..).zip(&self.pools) {
            out.u64(pool.key).u64(pool.blocks).u64(pool.blocks - pool.freed).u64(pool.freed);
            let mut running_ns = 0;
            while let Some([_, time_ns, _, address, bytes, stack, lifetime_ns, thread, freer]) = blocks.pop_of(index)? {
                out.i64(address).i64(bytes).u24(stack as u32).u24(0).time(&mut running_ns, time_ns).i64(lifetime_ns);
                out.u16(thread as u16).u16(freer as u16).send()?;
            }
            out.u64(pool.highest).u64(pool.lowest).i64(pool.live_bytes).u64(pool.key).send()?;
        }
        Ok(())
    }
}
