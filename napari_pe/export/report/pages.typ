// Lays the elements of template.html out on pages. It holds none of the report's content.

#let elements(node) = node.children.filter(child => type(child) == dictionary)
#let child(node, tag) = elements(node).find(one => one.tag == tag)
#let words(node) = if type(node) == str { node } else { node.children.map(words).sum(default: "") }
#let class(node) = node.attrs.at("class", default: "")
#let right-to-left = regex("^\P{L}*[\p{Arabic}\p{Hebrew}\p{Syriac}\p{Thaana}&&\p{L}]")

#let root = xml(bytes(sys.inputs.page)).find(node => type(node) == dictionary)
#let body = child(root, "body")
#let title = words(child(child(root, "head"), "title"))
#let (grey, blue, amber) = (rgb("#555d6b"), rgb("#1f3a5f"), rgb("#d98e04"))

#set document(title: title, date: none)
#set text(font: sys.inputs.families.split("\n"), size: 9pt, hyphenate: false)
#set par(leading: 0.55em, spacing: 0.75em)
#set page(
  paper: "a4",
  margin: (x: 18mm, top: 20mm, bottom: 20mm),
  header: context if here().page() > 1 { text(7.5pt, grey, title) },
  footer: context text(7.5pt, grey, grid(
    columns: (1fr, auto),
    words(child(body, "footer")), [Page #counter(page).display("1 of 1", both: true)],
  )),
)
#show heading.where(level: 1): it => block(below: 1em, text(15pt, blue, it.body))
#show heading.where(level: 2): it => block(
  above: 1.3em, below: 0.7em, sticky: true, width: 100%,
  stroke: (bottom: 0.5pt + blue), inset: (bottom: 3pt), text(10.5pt, blue, it.body),
)
// A word that is wider than its column may break anywhere.
#show regex("[^\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{26,}"): it => {
  it.text.clusters().map(box).join()
}

// Words, in the direction of their first letter where the element has dir="auto".
#let inline(node) = {
  if type(node) == str { return node.replace(regex("\s+"), " ") }
  let inner = node.children.enumerate().map(((i, one)) => {
    if type(one) == str and i == 0 { one = one.trim(at: start) }
    inline(one)
  }).join()
  if node.tag == "bdi" { inner = "\u{2068}" + inner + "\u{2069}" }
  if node.tag == "strong" { inner = strong(inner) }
  if node.attrs.at("dir", default: "") == "auto" and words(node).contains(right-to-left) {
    inner = block(width: 100%, { set text(dir: rtl); set align(right); inner })
  }
  inner
}

#let caution(inner) = block(
  width: 100%, fill: rgb("#fff4dc"), stroke: (left: 3pt + amber), inset: (x: 8pt, y: 5pt), inner,
)

// Typst has no base64 of its own, but its SVG reader has.
#let picture(img) = image(
  bytes("<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 1 1'><image width='1' height='1' href='"
    + img.attrs.src + "'/></svg>"),
  format: "svg", width: 100%,
)

#let lay-out(node) = {
  let (tag, kind, parts) = (node.tag, class(node), elements(node))
  let inner() = parts.map(lay-out).join()
  if tag in ("h1", "h2") {
    heading(level: int(tag.last()), inline(node))
  } else if tag == "p" {
    if kind == "caution" { caution(inline(node)) }
    else if kind == "aside" { block(text(7.5pt, grey, inline(node))) }
    else { block(sticky: kind == "lead", inline(node)) }
  } else if tag == "dl" {
    let cells = parts.map(part => grid.cell(breakable: words(part).len() > 1500, lay-out(part)))
    let columns = (if kind == "lesions" { 15mm } else { 37mm }, 1fr)
    block(below: 1.3em, grid(columns: columns, column-gutter: 3mm, row-gutter: 0.75em, ..cells))
  } else if tag == "dt" {
    strong(inline(node))
  } else if tag == "dd" {
    if child(node, "p") == none { inline(node) } else { inner() }
  } else if tag == "table" {
    let (head, ..rows) = parts.map(row => elements(row).map(inline))
    set text(8pt)
    table(
      columns: (auto, 1fr, ..(auto,) * (head.len() - 2)),
      inset: (x: 10pt, y: 3pt), stroke: (_, _) => (bottom: 0.3pt + luma(200)),
      table.header(..head.map(strong)), ..rows.flatten(),
    )
  } else if tag == "figure" {
    block(breakable: false, inner())
  } else if tag == "img" {
    block(below: 4pt, picture(node))
  } else if tag == "figcaption" {
    set par(spacing: 0.55em)
    text(8pt, inner())
  } else if kind == "pictures" {
    grid(columns: (1fr,) * 3, column-gutter: 3mm, row-gutter: 4mm, ..parts.map(lay-out))
  } else if kind == "impression" {
    let short = words(node).len() < 1500
    block(width: 100%, breakable: not short, fill: rgb("#eef2f7"), inset: 8pt, text(10pt, inner()))
  } else if kind == "together" {
    block(width: 100%, above: 1.55em, breakable: false, inner())
  } else if tag != "footer" {
    inner()
  }
}

#if sys.inputs.lacking != "0" {
  caution[
    The computer that made this PDF has no font for some characters. Each is printed as its
    Unicode number, in square brackets. The HTML and the text report have the characters themselves.
  ]
}
#lay-out(body)
