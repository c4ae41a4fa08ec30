import shutil
import subprocess

import pytest
from hypothesis import settings

import appliance
from appliance.domain.geometry import Spacing
from appliance.slides.synthetic.drawing import UM_PER_PX, draw_section
from appliance.slides.synthetic.writing import write_series
from tests.needs import program, require
from validation.data import BUILD, DATA

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def site_models(tmp_path_factory):
    """Keeps the tests away from the packs that this machine's user has activated."""
    folder = tmp_path_factory.mktemp("site") / "models"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LYMPHLENS_MODELS", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def _forget_activated_packs(site_models):
    yield
    shutil.rmtree(site_models, ignore_errors=True)


@pytest.fixture(scope="session")
def data():
    require(DATA.is_dir(), "the public data is missing; set PUBLIC_DATA")
    return DATA


@pytest.fixture(scope="session")
def drawing():
    """The demo's own slide."""
    return draw_section()


@pytest.fixture(scope="session")
def synthetic_slide(drawing, tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    write_series(drawing.rgb, Spacing.square(UM_PER_PX), folder)
    return folder


@pytest.fixture(scope="session")
def synthetic_result(synthetic_slide):
    return appliance.analyze(synthetic_slide)


@pytest.fixture(scope="session")
def small_rgb():
    """Just enough tissue to be analysed, in a size that is no whole number of tiles."""
    return draw_section(1500, 1100, seed=1).rgb


@pytest.fixture(scope="session")
def fhir_tools(data):
    """A folder in which the independent validators and the in-memory server can run."""
    source, folder = data.parent / "tools" / "fhir", BUILD / "fhir-tools"
    require(source.is_dir(), "the FHIR validators are missing")
    if not (folder / "node_modules" / "fhir").is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        for file in source.iterdir():
            shutil.copyfile(file, folder / file.name)
        subprocess.run([program("npm"), "install", "--silent"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def validate_fhir(fhir_tools):
    def validate(*files):
        command = [program("node"), "--experimental-websocket", "validate.mjs", *files]
        return subprocess.run(command, cwd=fhir_tools, capture_output=True, text=True)

    return validate
