//! A point's month against its limits on half hours, rolling periods and the year.

use domain::{
    Micros,
    site::{DerivedPeriod, LimitPeriod},
};
use emissions::{Average, Span, derived::year_of, report::YearSoFar};

use super::past::Past;
use crate::averages::derived::Deriving;

pub struct DerivedMonth {
    /// Each mean has the limit of its time.
    pub means: Vec<(DerivedPeriod, Vec<Average>)>,
    pub year: Option<YearSoFar>,
    /// In the order in which they held. One may come several times.
    pub limits: Vec<(LimitPeriod, f64)>,
    /// No hour before this bears on the month.
    pub rests_on: Micros,
}

impl DerivedMonth {
    /// Reads nothing for a point without such limits.
    pub async fn gather(mut deriving: Deriving<'_>, past: &Past, span: Span) -> store::Result<Self> {
        let Deriving { site, point_id, measure, .. } = deriving;
        let mut month = Self { means: Vec::new(), year: None, limits: Vec::new(), rests_on: span.start };
        for period in past.derived_periods(point_id) {
            let limit_at = |end| past.limit(point_id, period, end, measure);
            let mut derived = deriving.means(period, span).await?;
            for mean in &mut derived.means {
                mean.limit = limit_at(mean.span.end);
            }
            let mut limits: Vec<f64> = derived.means.iter().filter_map(|mean| mean.limit).collect();
            limits.extend(limit_at(span.end));
            limits.dedup();
            let mass_limit = past.mass_limit(point_id, span.end).filter(|_| period == DerivedPeriod::Year);
            if limits.is_empty() && mass_limit.is_none() {
                continue;
            }
            month.limits.extend(limits.into_iter().map(|limit| (period.into(), limit)));
            month.rests_on = month.rests_on.min(derived.rests_on);
            if period == DerivedPeriod::Year {
                let has_ended = span.end == year_of(span.start, &site.timezone).end;
                month.year = derived.means.pop().map(|average| YearSoFar { average, has_ended, mass_limit });
            } else {
                month.means.push((period, derived.means));
            }
        }
        Ok(month)
    }
}
