//! The program's plots, and the series that the profiler adds: the machine's CPU usage and power.

use foldhash::HashMap;
use tracedock_model::{Counter, CounterId, Point};

use crate::decoder::names::{Names, Unnamed};
use crate::decoder::notices::Notice;
use crate::decoder::output::{ENTRY_BYTES, Limited, Output};
use crate::decoder::queries::Query;
use crate::naming::{CPU_COUNTER, PLOT_UNITS};

#[derive(Default)]
struct Plot {
    /// The plot gets its counter with its first point, since a plot may be configured and never drawn.
    counter: Option<CounterId>,
    unit: &'static str,
}

impl Plot {
    fn define(&self, name: u64, names: &mut Names, out: &mut Output) {
        if let Some(counter) = self.counter {
            names.name_later((Query::PlotName, name), Unnamed::Counter(counter, Counter::new("", self.unit)), out);
        }
    }
}

#[derive(Default)]
pub struct Plots {
    /// Plots by the pointer to their name.
    plots: HashMap<u64, Plot>,
    cpu_usage: Option<CounterId>,
    /// Each power domain's counter and the time of its last report, by the pointer to its name.
    power_domains: HashMap<u64, (CounterId, i64)>,
}

impl Plots {
    fn plot(&mut self, name: u64, out: &mut Output) -> &mut Plot {
        self.plots.entry(name).or_insert_with(|| {
            out.retain(ENTRY_BYTES);
            Plot::default()
        })
    }

    pub fn point(&mut self, name: u64, time_ns: i64, value: f64, names: &mut Names, out: &mut Output) -> Limited {
        if !value.is_finite() {
            out.count(Notice::PlotNotFinite);
            return Ok(());
        }
        let plot = self.plot(name, out);
        if plot.counter.is_none() {
            plot.counter = Some(out.new_counter()?);
            plot.define(name, names, out);
        }
        plot.counter.into_iter().for_each(|counter| out.push(Point::new(counter, time_ns, value)));
        Ok(())
    }

    pub fn configure(&mut self, name: u64, format: u8, names: &mut Names, out: &mut Output) {
        let unit = PLOT_UNITS.get(usize::from(format)).copied().unwrap_or_default();
        let plot = self.plot(name, out);
        if std::mem::replace(&mut plot.unit, unit) != unit {
            plot.define(name, names, out);
        }
    }

    pub fn cpu_usage(&mut self, time_ns: i64, percent: f64, out: &mut Output) -> Limited {
        let counter = self.cpu_usage.map_or_else(|| out.new_counter(), Ok)?;
        if self.cpu_usage.replace(counter).is_none() {
            out.define_counter(counter, Counter::new(CPU_COUNTER, "percent"));
        }
        record_builtin(counter, time_ns, percent, out);
        Ok(())
    }

    /// `microjoules` were used since the domain's last report.
    pub fn power(&mut self, name: u64, time_ns: i64, microjoules: u64, names: &mut Names, out: &mut Output) -> Limited {
        if let Some((counter, last_ns)) = self.power_domains.get_mut(&name) {
            let elapsed_ns = time_ns.saturating_sub(std::mem::replace(last_ns, time_ns));
            record_builtin(*counter, time_ns, microjoules as f64 * 1000.0 / elapsed_ns as f64, out);
        } else {
            let counter = out.new_counter()?;
            names.name_later((Query::String, name), Unnamed::Counter(counter, Counter::new("", "watt")), out);
            self.power_domains.insert(name, (counter, time_ns));
        }
        Ok(())
    }
}

fn record_builtin(counter: CounterId, time_ns: i64, value: f64, out: &mut Output) {
    if value.is_finite() {
        out.push(Point { builtin: true, ..Point::new(counter, time_ns, value) });
    }
}
