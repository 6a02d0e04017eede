import re
from importlib.resources import files

from tests.gateway.page.reasons import GATEWAY_REASONS


def test_every_reason_that_the_gateway_can_send_has_a_chinese_text():
    source = files("omni_ascend.gateway.page") / "static/text/zh-reasons.js"
    translated = re.findall(r'^  (\w+): ".*[\u4e00-\u9fff]', source.read_text("utf-8"), re.M)
    assert sorted(translated) == sorted(GATEWAY_REASONS)
