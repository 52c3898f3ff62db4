import pytest


@pytest.fixture
def view(browser):
    """Opens a report offline; no error, dialog or request may come of it."""
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("dialog", lambda dialog: trouble.append(dialog.message))
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("file:", "data:", "blob:")) or trouble.append(request.url)
        ),
    )

    def show(path, section=""):
        page.goto(path.as_uri() + section)
        page.wait_for_selector("body[data-drawn=all]", timeout=60_000)
        for figure in page.locator("figure").all():
            assert figure.locator(".trace .point, .trace .js-line, .hm image").count(), (
                figure.get_attribute("id")
            )
        return page

    yield show
    page.close()
    assert trouble == []
