from fewlabel import progress


def test_work_inside_tracked_work_gets_no_bar(monkeypatch):
    shown = []
    monkeypatch.setattr(progress, "_Bar", lambda items, desc, **_: shown.append(desc) or items)
    inner = (sum(progress.track([1, 2], "Inner", 2)) for _ in range(3))
    assert list(progress.track(inner, "Outer", 3)) == [3, 3, 3]
    assert list(progress.track("ab", "Next", 2)) == ["a", "b"]
    assert shown == ["Outer", "Next"]
