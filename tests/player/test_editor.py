"""Editing the world that is being played."""

from tests.player.pages import MARKUP, PHONE
from tests.player.worlds import conversation, description_of, gateway_call, paused, reply, send
from worldloom import v1

GIFT = v1.Trigger(when="The player gives a gift.", attribute="gate", value="open")


def fill(page, **fields):
    for name, value in fields.items():
        page.locator(f"#editor [name={name}]").last.fill(value)


def add(page, kind, **fields):
    page.locator(f"#editor [data-add={kind}]").last.click()
    fill(page, **fields)


def complaint(page):
    """Press Save, and give what the browser says beside the field that it turns to."""
    page.click("#editor-save")
    return page.evaluate("[document.activeElement.name, document.activeElement.validationMessage].join(': ')")


def save(page):
    page.click("#editor-save")
    page.wait_for_selector("#editor", state="hidden")


def test_a_phone_gives_a_world_a_character_and_no_mistake_loses_what_was_typed(player, open_page):
    page = paused(open_page(player.url, **PHONE).start("meadow"))
    page.use("edit")
    page.wait_for_selector("#editor[open]")
    assert "meadow" in page.input_value("#editor-place")
    add(page, "law", law="gore")
    add(page, "subject", appearance=MARKUP)
    page.click("#editor summary")
    assert complaint(page) == "name: Give it a name."
    fill(page, name="Witch", environment="a moor", ambience="a light wind", camera="a wide shot")
    add(page, "attribute", attribute="gate", value="shut")
    add(page, "trigger", when=GIFT.when, becomes=GIFT.value)
    page.says("#editor .trigger", "gate becomes")
    assert "persona: Triggers work only" in complaint(page)
    fill(page, persona="x" * 2001)
    assert complaint(page) == "persona: This has 2,001 characters. Shorten it to 2,000."
    fill(page, persona="You guard the gate.")
    page.select_option("#editor [name=voice]", label="John (en-US, medium)")
    page.check("#editor [name=player]")
    add(page, "attribute", attribute="gate")
    assert complaint(page) == "attribute: This name is taken. Choose another."
    page.locator("#editor .attribute > .row [data-remove]").last.click()
    add(page, "subject", name="Walker")
    page.locator("#editor [name=player]").last.check()
    add(page, "subject")  # It is left blank.
    assert page.evaluate("document.querySelector('#editor-fields').scrollWidth") <= PHONE["viewport"]["width"]

    page.click("#editor-save")
    page.says("#editor .problem", "Moderation does not allow this.")
    page.keyboard.press("Escape")
    page.says("#editor-cancel", "Discard changes")
    fill(page, law="Nobody swims.")
    save(page)
    witch = v1.Subject(name="Witch", appearance=MARKUP, persona="You guard the gate.", voice="en_US-john-medium")
    witch.MergeFrom(v1.Subject(attributes={"gate": "shut"}, triggers=[GIFT]))
    expected = v1.WorldDescription(environment="a moor", ambience="a light wind", camera="a wide shot")
    expected.MergeFrom(
        v1.WorldDescription(laws=["Nobody swims."], subjects=[witch, {"name": "Walker", "player": True}])
    )
    assert description_of(page) == expected
    modes = ["Say to Witch", "Do, near Witch", "Passing event", "Lasting event"]
    assert page.locator("#mode option").all_inner_texts() == modes
    page.says("#state", "Paused")

    page.use("edit")
    page.wait_for_selector("#editor[open]")
    save(page)
    assert description_of(page) == expected
    page.use("edit")
    page.click("#editor summary")
    page.click("#editor details[open] .danger")
    page.click("#editor-cancel")
    page.click("#editor-cancel")
    assert page.is_hidden("#editor") and description_of(page) == expected


def test_a_triggers_change_shows_outlasts_a_reload_and_is_not_undone_by_an_edit(player, director, open_page):
    page = paused(open_page(player.url).start("meadow"))
    calm = v1.Trigger(when=GIFT.when, attribute="mood", value="calm")
    witch = v1.Subject(name="Witch", persona="You guard the gate.", attributes={"gate": "shut", "mood": "cross"})
    witch.triggers.extend([GIFT, calm])
    gateway_call(page, "SteerSession", story={"description": {"environment": "a moor", "subjects": [witch]}})

    page.use("edit")
    page.wait_for_selector("#editor[open]")
    director.answers.append(reply("Pass.", triggers=[1, 2]))
    page.evaluate("stage.act('Witch', 'hands over a pie')")
    page.says("#log .change", "Witch · gate: open")
    fill(page, name="Hag", value="merry")
    save(page)
    assert description_of(page).subjects[0].attributes == {"gate": "open", "mood": "merry"}

    director.answers.append(reply("Again?"))
    send(page, "Say to Hag", "Hello")
    page.says("#log .spoken >> nth=1", "Again?")
    page.reload()
    page.says("#log .spoken >> nth=1", "Again?")
    answered = ["The player hands over a pie", "Witch Pass.", "Witch · gate: open", "Witch · mood: calm"]
    assert conversation(page) == [*answered, "You, to Hag Hello", "Hag Again?"]
