// Finds the editor's fields, and marks those that the server would refuse or that would be lost, in the form's words.

const MOST_CHARACTERS = 2000;

export function part<Found extends Element = HTMLElement>(parent: ParentNode, selector: string): Found {
  const found = parent.querySelector<Found>(selector);
  if (!found) throw new Error(`the editor has no ${selector}`);
  return found;
}

/** It may also be a textarea or a select. */
export const field = (parent: Element, name: string) => part<HTMLInputElement>(parent, `[name="${name}"]`);

export const text = (parent: Element, name: string) => field(parent, name).value.trim();

export const items = (parent: Element, kind: string) => [...parent.querySelectorAll(`[data-list="${kind}"] > li`)];

const textFields = (parent: Element) => [
  ...parent.querySelectorAll<HTMLInputElement>('textarea, input:not([type="checkbox"])'),
];

const isBlank = (item: Element) => textFields(item).every(({ value }) => !value.trim());

/** The browser then refuses to submit the form, and shows the first message beside its field. */
export function checkFields(root: Element, needsPlace: boolean): void {
  for (const each of textFields(root)) {
    // The attribute maxlength would cut a pasted text short without a word.
    const [length, limit] = [Array.from(each.value.trim()).length, Number(each.dataset.limit ?? MOST_CHARACTERS)];
    const message = `This has ${length.toLocaleString("en")} characters. Shorten it to ${limit.toLocaleString("en")}.`;
    each.setCustomValidity(length > limit ? message : "");
  }
  if (needsPlace) demand(root, "environment", "Say what the place is like.");
  const cards = items(root, "subject");
  checkNames(cards, "name", (name) => name.toLowerCase().split(/\s+/).join(" "));
  for (const card of cards) {
    checkNames(items(card, "attribute"), "attribute", (name) => name);
    for (const trigger of items(card, "trigger").filter((each) => !isBlank(each))) {
      demand(card, "persona", "Triggers work only for a character with a persona. Write one.");
      demand(trigger, "when", "Say what the player has to say or do.");
      demand(trigger, "becomes", "Say what the attribute becomes.");
    }
  }
}

function demand(parent: Element, name: string, message: string): void {
  if (!text(parent, name)) field(parent, name).setCustomValidity(message);
}

function checkNames(list: Element[], name: string, keyOf: (name: string) => string): void {
  const taken = new Set<string>();
  for (const item of list.filter((each) => !isBlank(each))) {
    const key = keyOf(text(item, name));
    if (taken.has(key)) field(item, name).setCustomValidity("This name is taken. Choose another.");
    demand(item, name, "Give it a name.");
    taken.add(key);
  }
}
