/// A figure for people: three significant digits, whole numbers in groups, and a dash for no value.
pub fn number(value: f64) -> String {
    match value.abs() {
        size if !size.is_finite() => "–".to_owned(),
        0.0 => "0".to_owned(),
        size if !(1e-4..1e12).contains(&size) => format!("{value:.2e}"),
        size => fixed(value, (2.0 - size.log10().floor()).max(0.0) as usize),
    }
}

pub fn fixed(value: f64, decimals: usize) -> String {
    let mut text = format!("{:.decimals$}", value.abs());
    let mut end = text.find('.').unwrap_or(text.len());
    while end > 3 {
        end -= 3;
        text.insert(end, ',');
    }
    if value < 0.0 && text.contains(|digit| ('1'..='9').contains(&digit)) { format!("−{text}") } else { text }
}

#[cfg(test)]
mod tests {
    #[test]
    fn figures_keep_three_digits() {
        let shown = [0.056_49, 4.0, 86.26, -1_234_567.8, 0.0, f64::NAN].map(super::number);
        assert_eq!(shown, ["0.0565", "4.00", "86.3", "−1,234,568", "0", "–"]);
    }
}
