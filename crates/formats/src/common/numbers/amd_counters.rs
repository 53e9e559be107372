//! The units of AMD's derived hardware counters, which neither RCP nor rocprofiler writes into its files.

use tracedock_model::Counter;

const PERCENTAGES: &[&str] = &[
    "ALUBusy",
    "ALUPacking",
    "ALUStalledByLDS",
    "CacheHit",
    "FetchUnitBusy",
    "FetchUnitStalled",
    "GPUBusy",
    "Kernel occupancy",
    "L1CacheHit",
    "L2CacheHit",
    "LDSBankConflict",
    "MemUnitBusy",
    "MemUnitStalled",
    "OccupancyPercent",
    "SALUBusy",
    "VALUBusy",
    "VALUUtilization",
    "WriteUnitStalled",
];
const KIBIBYTES: &[&str] = &["FETCH_SIZE", "FetchSize", "WRITE_SIZE", "WriteSize"];

pub fn counter(name: &str) -> Counter {
    let is_in = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    let unit = [(PERCENTAGES, "percent"), (KIBIBYTES, "KiB")].into_iter().find(|(names, _)| is_in(names));
    Counter::new(name, unit.map_or("", |(_, unit)| unit))
}
