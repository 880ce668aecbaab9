//! A report as a page to print.

use chart::{Chart, Markup, Page, Tone, figures, html, number, table};
use domain::{
    Micros,
    site::{DerivedPeriod, Period, Side},
    time::{HOUR, timestamp},
};
use emissions::{
    Average, Status,
    calendar::local,
    report::{YearSoFar, differences},
};
use jiff::tz::TimeZone;

use super::{
    Report,
    gather::{PointSection, SiteMonth},
    logbook::{Correction, Event},
    reissue, rules,
};

pub fn render(report: &Report) -> String {
    let first = &report.sites[0].site;
    let name =
        if report.owner.is_group() { format!("group {}", report.owner.scope.group_id) } else { first.name.clone() };
    let state = report.issue.as_ref().map_or("Draft, not issued".to_owned(), |issue| {
        format!("Revision {}, issued {} by {}", issue.revision, local(issue.time, &first.timezone), issue.by)
    });
    let mut page = Page::new(&format!("Emission report: {name}"), &format!("{} · {state}", report.month.name()));
    if report.sites.iter().any(|month| month.site.simulated) {
        page = page.notice("This report holds simulated data.");
    }
    if let Some(gap) = &report.gap {
        page = page.notice(&format!("The figures are incomplete: {gap}."));
    }
    if report.owner.is_group() {
        page = page.block(overview(report));
    }
    let usual_rules = rules::of(&first.permit);
    for (index, month) in report.sites.iter().enumerate() {
        page = page.block(site(month, report.owner.is_group(), &usual_rules));
        if let Some(issue) = &report.issue {
            page = page.block(html! {
                h3 { "Checking the records" }
                p { "This command shows whether any reading, average, event or alarm behind these figures has since been changed or removed:" }
                p { code { "vocfleet verify --site " (month.site.id) " --head " (issue.heads[index]) } }
            });
        }
    }
    if let Some((issue, before)) = report.issue.as_ref().and_then(|issue| Some((issue, issue.before.as_ref()?))) {
        page = page.heading(&format!("Changes since revision {}", issue.revision - 1));
        page = page
            .block(reissue::causes(report, issue))
            .block(reissue::changes(report, &differences(before, &report.figures)));
    }
    page.footer(&format!("{usual_rules} {}", rules::GENERAL)).into_string()
}

fn overview(report: &Report) -> Markup {
    let rows = report.sites.iter().flat_map(|month| {
        month.points.iter().filter(|section| section.point.side == Side::Outlet || section.has_limits()).map(
            |section| {
                [
                    site_name(month),
                    section.point.id.clone(),
                    verdict(section),
                    mean(&section.month.whole),
                    section.unit(),
                    percent(section.month.hours.availability()),
                    optional(section.month.whole.emitted_kg),
                ]
            },
        )
    });
    table(&["Site", "Point", "Limits", "Mean", "Unit", "Availability", "Emitted, kg"], rows)
}

/// `usual_rules` are those that the footer states.
fn site(month: &SiteMonth, in_group: bool, usual_rules: &str) -> Markup {
    let (site, zone) = (&month.site, &month.site.timezone);
    let savings = month.savings.iter().map(|saving| {
        let (interval, unit) = (format!("{} to {}", number(saving.low), number(saving.high)), saving.unit.clone());
        [saving.plant_id.clone(), number(saving.saved), interval, number(saving.baseline), unit]
    });
    html! {
        @if in_group { h2 { (site_name(month)) } }
        p { "Site " (site.id) " of group " (site.group) ". Times are in " (site.timezone_name()) "." }
        @if let Some(gap) = &month.incomplete { p.notice { "The figures are incomplete: " (gap) "." } }
        @if !month.whole_month { p.notice { "The figures reach only to " (local(month.span.end, zone)) "." } }
        @for section in &month.points {
            @let title = format!("{} {}", if section.point.side == Side::Inlet { "Inlet" } else { "Outlet" }, section.point.id);
            @if in_group { h3 { (title) } } @else { h2 { (title) } }
            (point(section, month, in_group))
            @let own_rules = rules::of(&section.permit);
            @if own_rules != usual_rules { p { "This point has rules of its own. " (own_rules) } }
        }
        @if !site.beds.is_empty() || !month.filter_events.is_empty() {
            h3 { "Filter changes" } (events(&month.filter_events, zone))
        }
        @if !month.savings.is_empty() {
            h3 { "Energy saved, estimated against the manual setting" }
            (table(&["Plant", "Saved", "90% interval", "At the manual setting", "Unit"], savings))
        }
        h3 { "Checks and changes to the monitoring" } (events(&month.other_events, zone))
        @if !month.corrections.is_empty() { h3 { "Corrections" } (corrections(&month.corrections, zone)) }
    }
}

fn point(section: &PointSection, site: &SiteMonth, in_group: bool) -> Markup {
    let (month, unit, zone, permit) = (&section.month, section.unit(), &site.site.timezone, section.permit);
    let hours = &month.hours;
    let mut headline = vec![
        ("Limits", verdict(section)),
        ("Mean", mean(&month.whole)),
        ("Highest hour", optional(month.highest_hour)),
        ("Availability", percent(hours.availability())),
    ];
    headline.extend(month.whole.emitted_kg.map(|kg| ("Emitted", format!("{} kg", number(kg)))));
    let limits: Vec<_> =
        section.limits.iter().map(|(period, at)| format!("{} for the {}", number(*at), period.in_words())).collect();
    let exceedances = month.exceedances.iter().map(|run| {
        let is_running_year = run.period == DerivedPeriod::Year.into() && month.year.iter().any(|year| !year.has_ended);
        let note = match run.valid {
            true => String::new(),
            false if is_running_year => "not ended, so not counted".to_owned(),
            false => "not valid, so not counted".to_owned(),
        };
        let (from, until) = (local(run.span.start, zone), local(run.span.end, zone));
        [from, until, run.period.in_words(), bound(run.highest, run.at_least), number(run.limit), note]
    });
    let by_status = [Status::Valid].into_iter().chain(Status::DOWNTIME).chain(Status::LEFT_OUT).map(|status| {
        let share = hours.percent(hours.with(status)).filter(|_| !Status::LEFT_OUT.contains(&status));
        [describe(status).to_owned(), hours.with(status).to_string(), percent(share)]
    });
    let days = month.days.iter().map(|(day, hours)| {
        let status = if day.exceeds() {
            format!("{}, above the limit", describe(day.status))
        } else {
            describe(day.status).into()
        };
        let (valid, uncertain) = (hours.with(Status::Valid), percent(day.uncertain_share().map(|share| 100.0 * share)));
        let counts = [valid.to_string(), hours.operating().to_string()];
        [vec![date(day.span.start, zone), status, mean(day)], counts.into(), vec![uncertain, optional(day.emitted_kg)]]
            .concat()
    });
    let calibrations = section.calibrations.iter().map(|calibration| {
        let (from, until) = (local(calibration.span.start, zone), local(calibration.span.end, zone));
        [from, until, calibration.model_id.clone(), calibration.summary.clone()]
    });
    html! {
        (figures(headline))
        p {
            @if month.whole.span.start > site.span.start && !month.days.is_empty() {
                "Monitoring began at " (local(month.whole.span.start, zone)) ". "
            }
            "Concentrations are in " (unit) ". "
            @if !limits.is_empty() { "The limit is " (limits.join(", ")) ". " }
            @if let Some(share) = month.whole.uncertain_share() { (percent(Some(100.0 * share))) " of the readings that count are uncertain." }
        }
        @if month.reportable { p.notice {
            "Excess emissions are " (percent(hours.percent(month.excess_hours))) " and monitor downtime "
            (percent(hours.percent(hours.downtime()))) " of the operating hours. The permit calls for a full report from "
            (permit.reportable_excess) "% and " (permit.reportable_downtime) "%."
        } }
        @if !section.hours.is_empty() { (hourly_chart(section, site)) }
        @if !month.exceedances.is_empty() {
            h3 { "Exceedances" } (table(&["From", "Until", "Period", "Highest", "Limit", ""], exceedances))
        }
        @if let Some(year) = &month.year { (year_so_far(year, &unit)) }
        h3 { "Availability and downtime" } (table(&["Hours", "Count", "Of operating hours"], by_status))
        @if !in_group && !month.days.is_empty() {
            h3 { "Days" } (table(&["Day", "Status", "Mean", "Valid hours", "Operating hours", "Uncertain", "Emitted, kg"], days))
        }
        h3 { "Calibration in force" }
        @if section.calibrations.is_empty() {
            p { @if section.point.analyser.is_some() { "The readings come from an analyser." } @else { "None." } }
        } @else { (table(&["From", "Until", "Model", ""], calibrations)) }
    }
}

fn hourly_chart(section: &PointSection, site: &SiteMonth) -> Chart {
    let mut chart =
        Chart::new("Hourly means").time_axis(site.site.timezone.clone()).y_label(&section.unit()).with_zero();
    let tone = |hour: &Average| match hour.status {
        Status::Valid if hour.exceeds() => Tone::Alarm,
        Status::Valid => Tone::Main,
        _ => Tone::Muted,
    };
    for (name, own) in [("Valid", Tone::Main), ("Above the limit", Tone::Alarm), ("Not valid", Tone::Muted)] {
        let hours = section.hours.iter().filter(|hour| tone(hour) == own);
        let means: Vec<_> = hours.filter_map(|hour| Some((hour.span.start, hour.mean?))).collect();
        if !means.is_empty() {
            chart = chart.columns(name, own, HOUR, means);
        }
    }
    let limits = section.limits.iter().filter(|limit| limit.0 == Period::Hour.into());
    limits
        .fold(chart, |chart, limit| chart.threshold("Limit", Tone::Alarm, limit.1))
        .x_range(site.span.start, site.span.end)
}

fn events(events: &[Event], zone: &TimeZone) -> Markup {
    let row =
        |event: &Event| [local(event.time, zone), event.subject_id.clone(), event.who.clone(), event.summary.clone()];
    html! { @if events.is_empty() { p { "None recorded." } } @else { (table(&["Time", "Of", "Who", "What"], events.iter().map(row))) } }
}

fn corrections(corrections: &[Correction], zone: &TimeZone) -> Markup {
    let rows = corrections.iter().map(|correction| {
        let Correction { point_id, span, who, what, reason, withdrawn, .. } = correction;
        let of = if point_id.is_empty() { "every point" } else { point_id };
        [&local(span.start, zone), &local(span.end, zone), of, who, what, reason, withdrawn].map(str::to_owned)
    });
    table(&["From", "Until", "Of", "Who", "What", "Why", ""], rows)
}

fn year_so_far(year: &YearSoFar, unit: &str) -> Markup {
    let Average { limit, emitted_kg, .. } = year.average;
    let note = |is_above| if is_above { "above the limit" } else { "" }.to_owned();
    let rows = [
        [format!("Mean, {unit}"), mean(&year.average), optional(limit), note(year.average.exceeds())],
        ["Emitted, kg".to_owned(), optional(emitted_kg), optional(year.mass_limit), note(year.exceeds_mass_limit())],
    ];
    html! {
        h3 { @if year.has_ended { "The year" } @else { "The year so far" } }
        (table(&["Figure", "Value", "Limit", ""], rows))
    }
}

/// Too little valid data is never called compliance.
fn verdict(section: &PointSection) -> String {
    match (section.month.count_exceedances(), section.month.whole.status) {
        (1, _) => "1 exceedance".to_owned(),
        (count @ 2.., _) => format!("{count} exceedances"),
        _ if section.month.days.is_empty() => "Not monitored".to_owned(),
        _ if !section.has_limits() => "None set".to_owned(),
        _ if section.month.hours.operating() == 0 => "Not operating".to_owned(),
        (_, Status::Valid) if section.month.exceedances.is_empty() && !section.month.whole.at_least => {
            "Kept".to_owned()
        }
        (_, Status::Valid) => "In doubt".to_owned(),
        _ => "Too little data".to_owned(),
    }
}

fn describe(status: Status) -> &'static str {
    match status {
        Status::Valid => "Valid",
        Status::Idle => "Idle",
        Status::StartUp => "Start-up",
        Status::Maintenance => "Maintenance",
        Status::NoData => "No data",
        Status::BadReadings => "Bad readings",
        Status::UnknownState => "Operating state unknown",
        Status::Checks => "Too few readings around a check",
        Status::TooFewHours => "Too few valid hours",
    }
}

fn site_name(month: &SiteMonth) -> String {
    month.site.name.clone() + if month.site.simulated { " (simulated)" } else { "" }
}

fn date(time: Micros, zone: &TimeZone) -> String {
    zone.to_datetime(timestamp(time)).strftime("%a %-d").to_string()
}

fn optional(value: Option<f64>) -> String {
    number(value.unwrap_or(f64::NAN))
}

fn bound(value: f64, at_least: bool) -> String {
    format!("{}{}", if at_least { "≥ " } else { "" }, number(value))
}

fn mean(average: &Average) -> String {
    bound(average.mean.unwrap_or(f64::NAN), average.at_least)
}

fn percent(share: Option<f64>) -> String {
    share.map_or("–".to_owned(), |share| format!("{share:.1}%"))
}
