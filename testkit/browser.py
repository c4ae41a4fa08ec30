"""Debian's Chromium, driven by Playwright."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from testkit.needs import program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
PASSWORD = "a long enough password"


@contextmanager
def chromium(width=1440, height=900):
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        yield browser.new_page(viewport={"width": width, "height": height})
        browser.close()


def sign_in(page, service, role=None, path="/", name=None, password=None):
    """For the first time: with a one-time password, as a new account where a role is given."""
    if role:
        service.accounts.add(name := role, [role], f"Test {role}")
        password = service.accounts.reset_password(name)
    page.goto(f"{service.address}{path}")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()
    for label, text in (("Current", password), ("New password", PASSWORD), ("Repeat", PASSWORD)):
        page.get_by_label(label).fill(text)
    page.get_by_role("button", name="Change password").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
