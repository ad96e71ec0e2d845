"""`--task` settles the task, and data that does not fit it is refused."""

import pytest
from made_up import write_classes

import fewlabel


@pytest.mark.parametrize("function", [fewlabel.train, fewlabel.inspect])
def test_data_of_another_task_is_refused(function, tmp_path):
    write_classes(tmp_path, 2)
    with pytest.raises(fewlabel.FewlabelError, match=r'`task="detect"` needs .* a class for each'):
        function(tmp_path, task="detect")


def test_an_unknown_task_is_refused_with_the_known_ones(tmp_path):
    with pytest.raises(fewlabel.FewlabelError, match="The tasks are classify, "):
        fewlabel.train(tmp_path, task="sort")
