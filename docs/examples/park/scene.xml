<mujoco>
  <option timestep="0.02" gravity="0 0 0"/>
  <worldbody>
    <geom name="wall" size="0.1" pos="0.4 0 0"/>
    <body><joint name="x" type="slide" axis="1 0 0" damping="1"/><geom name="cart" size="0.1" mass="1"/></body>
  </worldbody>
  <actuator><motor joint="x" gear="3"/></actuator>
  <sensor><contact name="wall" geom1="cart" geom2="wall"/></sensor>
</mujoco>
