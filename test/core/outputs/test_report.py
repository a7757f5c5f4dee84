import base64
import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from support.small_runs import reconstruction, segment

from wat3r_core.outputs.report import render_report
from wat3r_core.outputs.summary import summarise
from wat3r_core.results import SensorReport


class Page(HTMLParser):
    def __init__(self, run, source="dive.mp4"):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(render_report(run, summarise(run, source, 1.5)))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_embeds_its_pictures_and_keeps_users_text_as_text():
    name = "<script>récif</script> & {{ 1 }}"
    page = Page(reconstruction(segment(), segment(2), warnings=(name,), model=name), name)
    assert "script" not in page.tags and page.text.count(name) == 4
    assert len(page.links) == 5 and all(link.startswith("data:image/") for link in page.links)
    assert "segments/1/" in page.text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("poses", "points"), [(1, 0), (1, 1), (2, 3), (5, 4)])
def test_a_run_with_next_to_nothing_still_gets_its_page(poses, points):
    part = segment(poses, points)
    part.cloud.xyz[3:] = np.nan
    page = Page(reconstruction(part, depth=np.nan, camera=None))
    assert f"{poses} of 12" in page.text and "no depth" in page.text


def test_only_a_metric_segment_is_said_to_be_in_metres():
    metric = replace(segment(), scale_source="dvl", level=True, coasted=2)
    sensors = (SensorReport("/dvl", "dvl"), SensorReport("/<b>air", "pressure", "It is hull air."))
    page = Page(reconstruction(metric, sensors=sensors))
    assert "in metres, from dvl" in page.text and "8 m" in page.text
    assert "level with gravity" in page.text and "2 of them come from the sensors" in page.text
    assert "b" not in page.tags and "Not used: It is hull air." in page.text
    unscaled = Page(reconstruction(segment())).text
    assert "arbitrary" in unscaled and not re.search(r"metres|\d m\b", unscaled)


def test_a_level_map_is_drawn_from_above_though_it_is_a_wall():
    wall = segment()
    wall = replace(wall, cloud=replace(wall.cloud, xyz=wall.cloud.xyz[:, [0, 2, 1]]))
    heights = []
    for level in (False, True):
        uri = Page(reconstruction(replace(wall, level=level))).links[1]
        top_view = np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))))
        heights.append((np.ptp(top_view.max(axis=2), axis=1) > 60).sum())
    assert heights[1] < heights[0] / 3
