"""What is wrong with a page's layout, as a user would see it."""

SIZES = [(1280, 720), (390, 720), (375, 553), (320, 460), (667, 331)]
KEYBOARD_OPEN = (360, 330)

FAULTS = """() => {
  const TARGETS = "a, button, input, select, textarea, summary, .stick";
  const MESSAGES = "#veil p, #subtitle, #state, #meter, #listening, #log, #notice, .problem, dialog h2";
  const LEAST_TARGET = 44, LEAST_LOG = 72, ARROW = 18;
  const parentOf = (node) => node.assignedSlot ?? node.parentElement ?? node.getRootNode().host;
  const ancestors = (node) => (parentOf(node) ? [parentOf(node), ...ancestors(parentOf(node))] : []);
  const within = (root) =>
    [...root.querySelectorAll("*")].flatMap((node) => [node, ...(node.shadowRoot ? within(node.shadowRoot) : [])]);
  const nameOf = (node) => (node.id ? `#${node.id}` : `${node.localName} "${node.ariaLabel ?? node.textContent}"`);
  const top = [...document.querySelectorAll(":modal, :popover-open")].at(-1) ?? document.body;
  const framesOf = (node) => ancestors(node).slice(0, ancestors(node).indexOf(top) + 1);
  const scrolls = (node) => /auto|scroll/.test(getComputedStyle(node).overflow);
  const meet = (a, b) => {
    const [x, y] = [Math.max(a.left, b.left), Math.max(a.top, b.top)];
    const [right, bottom] = [Math.min(a.right, b.right), Math.min(a.bottom, b.bottom)];
    return new DOMRect(x, y, Math.max(0, right - x), Math.max(0, bottom - y));
  };
  const inSight = (node) =>
    framesOf(node)
      .filter((frame) => getComputedStyle(frame).overflow !== "visible")
      .map((frame) => frame.getBoundingClientRect())
      .reduce(meet, meet(node.getBoundingClientRect(), new DOMRect(0, 0, innerWidth, innerHeight)));
  const widthOf = (text, node) => {
    const { fontSize, fontFamily } = getComputedStyle(node);
    const pen = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: `${fontSize} ${fontFamily}` });
    return pen.measureText(text).width;
  };

  const faults = [];
  // A checkbox, or a field that is not drawn, is pressed through its label.
  const parts = within(top)
    .filter((node) => node.matches(`${TARGETS}, ${MESSAGES}`) && node.checkVisibility({ visibilityProperty: true }))
    .map((node) => ({ node: node.matches("[type=checkbox], [type=file]") ? node.labels[0] : node, source: node }));
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  for (const [index, { node: one }] of parts.entries()) {
    for (const { node: other } of parts.slice(index + 1)) {
      const { width, height } = meet(inSight(one), inSight(other));
      const onCard = one.closest(".card")?.contains(other);
      const scrollsUnder = ancestors(other).some((node) => getComputedStyle(node).position === "sticky");
      if (width > 1 && height > 1 && !ancestors(other).includes(one) && !onCard && !scrollsUnder) {
        faults.push(`${nameOf(one)} and ${nameOf(other)} overlap`);
      }
    }
  }
  const scrolled = within(document).map((node) => [node, node.scrollLeft, node.scrollTop]);
  for (const { node, source } of parts) {
    const pageScrolls = getComputedStyle(document.body).overflow === "visible";
    if (pageScrolls || framesOf(node).some(scrolls)) node.scrollIntoView({ block: "center", inline: "center" });
    const box = node.getBoundingClientRect(), seen = inSight(node);
    const fits = seen.width > box.width - 1 && seen.height > Math.min(box.height, innerHeight) - 1;
    const spills = node.matches("button") && node.scrollWidth > node.clientWidth + 1;
    if (!fits || spills) faults.push(`${nameOf(node)} is cut`);
    if (node.id === "log" && box.height < LEAST_LOG) faults.push(`the log is ${box.height} px high`);
    if (node.matches("select")) {
      const { paddingLeft, paddingRight } = getComputedStyle(node);
      const room = node.clientWidth - parseFloat(paddingLeft) - parseFloat(paddingRight) - ARROW;
      for (const { text } of node.options) if (widthOf(text, node) > room) faults.push(`"${text}" is cut`);
    }
    if (!source.matches(TARGETS) || ancestors(node).some(({ inert }) => inert) || node.inert) continue;
    if (Math.min(box.width, box.height) < LEAST_TARGET - 0.5) {
      faults.push(`${nameOf(node)} is ${box.width} by ${box.height} px`);
    }
    const hit = node.getRootNode().elementFromPoint(seen.x + seen.width / 2, seen.y + seen.height / 2);
    if (!node.contains(hit)) faults.push(`${nameOf(node)} is covered by ${hit && nameOf(hit)}`);
  }
  for (const [node, left, down] of scrolled) node.scrollTo(left, down);
  return faults;
}"""


def resize(page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")


def faults_at(page, size):
    """Return each control or message that is covered, cut or too small at this size."""
    resize(page, size)
    return [f"{size[0]}x{size[1]}: {fault}" for fault in page.evaluate(FAULTS)]
