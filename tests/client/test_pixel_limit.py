import pytest

from omni_ascend import Image, Video
from omni_ascend.client.chat.inputs import to_parts
from omni_ascend.errors import RefusedError
from tests.support.samples import image_bytes, video_bytes


@pytest.mark.parametrize(
    "item", [Image(image_bytes(format="JPEG")), Video(video_bytes(1))], ids=["picture", "video"]
)
def test_the_client_keeps_to_the_configured_limit(home, item):
    assert to_parts([item])
    (home / "config.toml").write_text("max_image_pixels = 1000")
    with pytest.raises(RefusedError, match=r"the limit is 1000\. .* max_image_pixels"):
        to_parts([item])
