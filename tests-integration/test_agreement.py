"""What the packages each define for themselves, since none may import another, and must share."""

import dataclasses

import pytest

import nv_compiler
import nv_runtime
from numba_vulkan.base.settings import Setting
from numba_vulkan.device import probing
from nv_autotune import settings as tuner_settings
from nv_compiler.shader import STATUS_FORMAT
from nv_runtime import settings as runtime_settings
from nv_runtime.exported.status import STATUS

SPELLINGS = {
    True: ["1", "true", "Yes", "on", "2"],
    False: ["0", "false", "No", "OFF", " 0 "],
}


def fields(cls):
    return {field.name: (field.type, field.default) for field in dataclasses.fields(cls)}


def test_each_feature_of_the_compiler_is_reported_or_probed():
    """`Features.of` joins the two by name, so a rename would drop a workaround in silence."""
    wanted, reported = fields(nv_compiler.Features), fields(nv_runtime.Features)
    with nv_runtime.open_device() as device:
        probed = probing._probe(device, nv_compiler.Features.of(device.features))
    assert wanted.keys() - reported.keys() - probed.keys() == {"checked"}  # The user asks for it.
    shared = wanted.keys() & reported.keys()
    assert {name: wanted[name] for name in shared} == {name: reported[name] for name in shared}


@pytest.mark.parametrize(("text", "meant"), [(t, m) for m, ts in SPELLINGS.items() for t in ts])
def test_every_package_takes_the_same_spellings(monkeypatch, text, meant):
    monkeypatch.setenv("A_SWITCH", text)
    assert runtime_settings.switch("A_SWITCH", default=not meant) is meant
    assert tuner_settings.switch("A_SWITCH", default=not meant) is meant
    assert Setting("A_SWITCH").is_on() is meant


def test_the_runtime_reads_the_status_block_that_the_compiler_writes():
    assert STATUS.format == STATUS_FORMAT
