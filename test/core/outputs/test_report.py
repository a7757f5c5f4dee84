from html.parser import HTMLParser

import numpy as np
import pytest
from support.small_runs import reconstruction, segment

from wat3r_core.outputs.report import render_report
from wat3r_core.outputs.summary import summarise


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
