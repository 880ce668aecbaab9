//! Charts as SVG, and the page that reports are printed on.
